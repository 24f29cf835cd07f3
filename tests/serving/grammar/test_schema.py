"""From JSON Schema to GBNF: a valid value is never masked, and what the grammar allows has the right shape."""

import itertools
import json
from decimal import Decimal

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inhouse.serving.grammar.gbnf import Grammar, literal, text_without
from inhouse.serving.grammar.schema import mismatch
from tests.serving.examples import INTEGER, SEEDED, STRING, record
from tests.serving.grammar.random_schemas import schemas_and_values
from tests.serving.grammar_judge import accepts, babble, grammar_of

TEXT = st.text(max_size=6) | st.text('"\\/\n[]^-é', max_size=6)
SCALARS = {
    "string": TEXT,
    "integer": st.integers(-(10**20), 10**20),
    "number": st.floats(allow_nan=False, allow_infinity=False),
    "boolean": st.booleans(),
    "null": st.none(),
}
TREE = record({"children": {"type": "array", "items": {"$ref": "#"}}})
LAYOUTS = [{}, {"indent": 4, "ensure_ascii": False}, {"separators": (",", ":"), "sort_keys": True}]
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
MANY = record(dict.fromkeys("abcdefghijklmnop", INTEGER), "a")


@st.composite
def schema_and_value(draw, depth=2):
    kind = draw(st.sampled_from(["object", "array", "anyOf"] * depth + ["enum", "any", *SCALARS]))
    if kind in SCALARS:
        return {"type": kind}, draw(SCALARS[kind])
    if kind == "any":
        return {}, draw(st.recursive(st.one_of(*SCALARS.values()), lambda item: st.lists(item, max_size=2)))
    if kind == "enum":
        options = draw(st.lists(st.one_of(*SCALARS.values()), min_size=1, max_size=3))
        return {"enum": options}, options[-1]
    parts = draw(st.dictionaries(TEXT, schema_and_value(depth - 1), min_size=1, max_size=3))
    schema, value = next(iter(parts.values()))
    if kind == "array":
        return {"type": "array", "items": schema}, [value] * draw(st.integers(0, 2))
    if kind == "anyOf":
        return {"anyOf": [part[0] for part in reversed(parts.values())]}, value
    present = draw(st.permutations(list(parts)))[draw(st.integers(0, 1)) :]
    schema = record({key: part[0] for key, part in parts.items()}, *present[draw(st.integers(0, 2)) :])
    return schema, {key: parts[key][1] for key in present}


@SEEDED
@given(schema_and_value(), st.sampled_from([{}, {"indent": 2}, {"separators": (",", ":")}]))
def test_a_valid_value_is_accepted_in_any_usual_layout(case, layout):
    schema, value = case
    assert accepts(grammar_of(schema), json.dumps(value, ensure_ascii=False, **layout))


@SEEDED
@given(schema_and_value(), st.integers())
def test_whatever_the_grammar_allows_is_valid(case, seed):
    value = json.loads(babble(grammar_of(case[0]), seed))
    assert jsonschema.Draft202012Validator(case[0]).is_valid(value)


@settings(max_examples=200)
@given(schemas_and_values())
def test_the_grammar_accepts_what_the_library_does_and_validation_accepts_just_that(case):
    schema, values = case
    grammar, library = grammar_of(schema), jsonschema.validators.validator_for(schema)(schema)
    valid = [value for value in values if library.is_valid(value)]
    assert [value for value in values if not mismatch(schema, value)] == valid
    texts = [json.dumps(value, **layout) for value in valid for layout in LAYOUTS]
    assert [text for text in texts if not accepts(grammar, text)] == []


DECIMALS = st.decimals(-1200, 1200, places=2) | st.integers(-12, 12).map(Decimal)


@SEEDED
@given(st.sampled_from(["integer", "number"]), st.lists(DECIMALS, min_size=6, max_size=6), st.integers(0, 2))
def test_bounds_on_a_number_hold_exactly(kind, numbers, omitted):
    low, high = min(numbers[:2]) - 1, max(numbers[:2]) + 1
    bounds = {"minimum": float(low), "maximum": float(high)}
    bounds.pop(["minimum", "maximum", ""][omitted], None)
    grammar = grammar_of({"type": kind, **bounds})
    near = [bound + Decimal(step) for bound in (low, high, int(low), int(high)) for step in (-1, "-.01", 0, ".01", 1)]
    for number in filter(None, [*numbers, *near]):
        assert accepts(grammar, str(number)) != bool(mismatch({"type": kind, **bounds}, float(number))), number


CASES = {
    "escapes": (STRING, [r'"\u00e9\/\n"', '"é😀"'], ['"a\nb"', r'"\x41"', '"a"b"', "'a'"]),
    "integer": (INTEGER, ["0", "-12", "1.0", "1e+22"], ["01", "1.5", '"1"', "+1", "9" * 500]),
    "type list": ({"type": ["string", "null"]}, ['"a"', "null"], ["1"]),
    "constant": ({"const": 'a"b'}, [r'"a\"b"'], ['"a"']),
    "keys": (record({"a": INTEGER, "b": INTEGER}, "a"), ['{"a":1}'], ["{}", '{"b":1}', '{"a":1,"a":1}', '{"a":1,}']),
    "unknown key": (record({}), ["{}", "{ }"], ['{"a":1}']),
    "required but not described": ({"type": "object", "required": ["a"]}, ['{"a":[1]}'], ["{}"]),
    "free keys": ({"type": "object", "additionalProperties": STRING}, ['{"any":"x"}', "{}"], ["[]"]),
    "more keys": (record({"a": INTEGER}) | {"additionalProperties": True}, ['{"z":"x","a":1}'], ["1"]),
    "many keys": (MANY, ['{"p":1,"a":2}'], ["{}", '{"z":1}']),
    "true": (record({"a": True}), ['{"a":{"b":[1,null,"c"]}}'], ['{"a":}']),
    "blanks after a value that a key might follow": (
        record({"a": True, "b": INTEGER, "c": INTEGER}),
        ['{"a": [], "b": 1\n}', '{"a": [ 1 , 2 ] , "b": 1 , "c": 2 }'],
        [],
    ),
    "tuple": ({"type": "array", "prefixItems": [STRING], "items": INTEGER}, ['["a",1]'], ["{}"]),
    "recursion": (TREE, ['{"children":[{"children":[{}]}]}'], ['{"children":[1]}']),
    "definition": ({"$ref": "#/$defs/n", "$defs": {"n": INTEGER}}, ["1"], ['"a"']),
    "reference to elsewhere": ({"$ref": "urn:elsewhere"}, ["1", '"a"'], ["a"]),
    "left to validation": (STRING | {"pattern": r"(?=x)\d", "maxLength": 2000}, [f'"{"a" * 2001}"'], ["1"]),
    "no anchors": (STRING | {"pattern": "a+"}, ['"b"'], ["1"]),
    "lookahead": (STRING | {"pattern": "^(?=a)[a-z]+$"}, ['"b"', '"1"'], ["1"]),
    "digit class": (STRING | {"pattern": r"^\d+$"}, ['"b"'], ["1"]),
    "simple pattern": (STRING | {"pattern": '^[a-c"]{2}(-é)?$'}, ['"ab"', r'"a\"-\u00e9"'], ['"a"', '"ad"', '"abc"']),
    "format": (STRING | {"format": "date"}, ['"2024-02-29"'], ['"2024-13-01"', '"today"']),
    "length": (STRING | {"minLength": 1, "maxLength": 2}, ['"é😀"', r'"\ud83d\ude00\n"'], ['""', '"abc"']),
    "no length": (STRING | {"maxLength": 0}, ['""'], ['"a"']),
    "long and nested": (
        {"type": "array", "maxItems": 50, "items": record({"a": STRING | {"maxLength": 2000}})},
        [json.dumps([{"a": "x" * 2001}])],
        [json.dumps([{}] * 51)],
    ),
    "a declared key is not an extra one": (
        {"type": "object", "properties": {"ab": INTEGER}},
        ['{"a":"x","abc":"x","ab":1}'],
        ['{"ab":"x"}'],
    ),
    "all of": (
        {"allOf": [{"type": "object", "required": ["a"]}, {"properties": {"a": {"enum": [1, "x"]}}}]},
        ['{"a":1.0,"b":2}'],
        ['{"b":1}', '{"a":2}'],
    ),
    "tagged union": (
        {"oneOf": [record({"is": {"const": tag}, "v": part}, "is") for tag, part in (("n", INTEGER), ("s", STRING))]},
        ['{"v":1,"is":"n"}', '{"is":"s","v":"x"}'],
        ['{"v":1,"is":"s"}', '{"is":"n","v":"x"}'],
    ),
    "constant object": ({"const": {"a": [1], "b": None}}, ['{"b": null, "a": [ 1.0 ]}'], ['{"a":[1]}']),
    "old bounds": (DRAFT_4 | INTEGER | {"minimum": 1, "exclusiveMinimum": True}, ["2"], ["1"]),
    "old reference": (DRAFT_4 | STRING | {"$ref": "#/definitions/n", "definitions": {"n": INTEGER}}, ["1"], ['"a"']),
    "deep indent": (TREE, [json.dumps({"children": [{"children": [{"children": [{}]}]}]}, indent=4)], []),
    "endless blanks": (
        record({"a": INTEGER}),
        ['{\n\t"a": 1\n}'],
        ["{" + " " * 100 + "}", '{"a":' + "\n" * 100 + "1}"],
    ),
}


@pytest.mark.parametrize(("schema", "allowed", "forbidden"), CASES.values(), ids=CASES)
def test_what_a_schema_allows(schema, allowed, forbidden):
    assert [text for text in allowed + forbidden if accepts(grammar_of(schema), text)] == allowed


def test_keys_come_in_any_order():
    grammar = grammar_of(record(dict.fromkeys("abcd", INTEGER), "c"))
    for keys in itertools.chain.from_iterable(itertools.permutations("abcd", count) for count in range(5)):
        assert accepts(grammar, json.dumps(dict.fromkeys(keys, 1))) == ("c" in keys)


@SEEDED
@given(st.text(min_size=1))
def test_a_literal_matches_itself_only(text):
    grammar = Grammar().text(literal(text))
    assert accepts(grammar, text)
    assert not accepts(grammar, text + "x")


@pytest.mark.parametrize("word", ["<a]", "\n-^"])
def test_text_without_a_word_is_every_other_text(word):
    grammar = Grammar().text(text_without(word))
    for text in map("".join, itertools.product(word + "x", repeat=5)):
        assert accepts(grammar, text) == (word not in text)
