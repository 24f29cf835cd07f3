"""Schemas that mix all keywords, and values, over so few keys and numbers that the two often meet."""

from hypothesis import strategies as st

KEYS = ["a", "b", "ab", "é", 'q"', ""]
TEXTS = [*KEYS, "a1", "a/b", "a\nb", "\\", "😀", "😀😀", "\x7f", "\x01", "abab"]
NUMBERS = [0, 1, 2, -1, -10, 9, 10, 99, 105, 1.0, -2.0, 0.5, -0.25, 2.5, 10.75, 1e-07, 1e22, 10**20]
PATTERNS = [
    "^a",
    "b$",
    "^(ab)*$",
    "^[^b]+$",
    "^.$",
    "^.{2,3}$",
    r"^a\d?$",
    "^(?!a)",
    "^(a|é|😀)[/\\nb]*$",
    "^$",
    "^a|b",
]
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]
DRAFTS = [
    "http://json-schema.org/draft-06/schema#",
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2020-12/schema",
]
COUNTS = "minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains"


def value(random, depth=2):
    kind = random.randrange(5 if depth else 3)
    if kind < 3:
        return random.choice([TEXTS, NUMBERS, [True, False, None]][kind])
    parts = {key: value(random, depth - 1) for key in random.sample(KEYS, random.randrange(4))}
    return parts if kind == 3 else list(parts.values())


def schema(random, depth=3, inside=False):
    """Only from `inside` a value does it refer to the root: the library has no answer to an empty circle."""
    if not depth or random.random() < 0.1:
        return random.choice([True, False, {"type": random.choice(TYPES)}, *[{"$ref": "#"}] * inside])

    def child():
        return schema(random, depth - 1, True)

    def same():
        return schema(random, depth - 1, inside)

    def some(pool):
        return random.sample(pool, random.randint(1, 3))

    makers = {
        "type": lambda: random.choice([random.choice(TYPES), some(TYPES)]),
        "const": lambda: value(random),
        "enum": lambda: [value(random) for _ in range(4)],
        "properties": lambda: {key: child() for key in some(KEYS)},
        "patternProperties": lambda: {pattern: child() for pattern in some(PATTERNS)},
        "required": lambda: some(KEYS)[:2],
        "dependentRequired": lambda: {"a": ["b"]},
        "dependentSchemas": lambda: {"a": same()},
        "prefixItems": lambda: [child() for _ in some(KEYS)],
        "pattern": lambda: random.choice(PATTERNS),
        "multipleOf": lambda: random.choice([2, 5]),
        "uniqueItems": lambda: True,
        "additionalProperties items propertyNames contains unevaluatedProperties unevaluatedItems": child,
        "allOf anyOf oneOf": lambda: [same() for _ in some(KEYS)],
        "not if then else": same,
        "minimum maximum exclusiveMinimum exclusiveMaximum": lambda: random.choice(NUMBERS),
        COUNTS: lambda: random.randrange(4),
    }
    makers = {keyword: make for keywords, make in makers.items() for keyword in keywords.split()}
    usual = ["type", "properties", "additionalProperties", "items", "allOf", "anyOf"] * 3
    return {keyword: makers[keyword]() for keyword in random.sample([*makers, *usual], random.randint(1, 4))}


@st.composite
def schemas_and_values(draw):
    random = draw(st.randoms(use_true_random=True))
    root = schema(random)
    if isinstance(root, dict) and random.random() < 0.3:
        root["$schema"] = random.choice(DRAFTS)
    return root, [value(random) for _ in range(40)]
