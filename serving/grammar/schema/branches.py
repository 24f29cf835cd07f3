"""A schema as a flat list of alternatives, with its references followed and its combinations multiplied out.

Whatever is too hard or too large is left out, which only ever widens what the alternatives allow.
"""

import functools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from inhouse.serving.chat import Schema
from inhouse.serving.grammar.schema.keywords import Draft, is_number, is_schema
from inhouse.serving.grammar.schema.refs import References

MAX_DEPTH = 40
MAX_PRODUCT = 32
MAX_STEPS = 100_000
MAX_OPTIONS = 1000
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
KEYWORDS: dict[str, tuple[str, ...]] = {
    "object": (
        *("properties", "required", "additionalProperties", "patternProperties", "propertyNames"),
        *("minProperties", "maxProperties"),
    ),
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "string": ("minLength", "maxLength", "pattern", "format"),
    "number": BOUNDS,
    "integer": BOUNDS,
    "boolean": (),
    "null": (),
}
KINDS = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
NARROWING = {keyword for keywords in KEYWORDS.values() for keyword in keywords}


class Branch(dict[str, Any]):
    """A constant, a schema of one type in the latest draft's forms, or empty for any value."""


class _Both(dict[str, Any]):
    """An allOf of our own making. It is multiplied out only when reached, since it may contain itself."""


ANY = Branch()


class Branches:
    def __init__(self, root: object) -> None:
        self._root = root
        self._draft = Draft(root)
        self._known: dict[int, tuple[object, list[Branch]]] = {}  # Holds the schema, so that its id stays its own.
        self._pairings: dict[frozenset[int], _Both] = {}
        self._steps = 0
        self.faults: set[str] = set()
        """The keywords merged so far that cannot be applied."""

    @property
    def exhausted(self) -> bool:
        """Return whether the limit on work is reached. From then on, any new schema allows any value."""
        return self._steps > MAX_STEPS

    def of(self, schema: object, depth: int = 0) -> list[Branch]:
        """Return the alternatives of `schema`, or none if no value fits it.

        The same schema always gives the same objects.
        """
        if isinstance(schema, Branch):
            return [schema]
        if not isinstance(schema, Mapping):
            return [] if schema is False else [ANY]
        if id(schema) not in self._known:
            if depth > MAX_DEPTH or self.exhausted:
                return [ANY]
            self._known[id(schema)] = schema, [ANY]  # A schema that refers straight to itself allows anything there.
            self._known[id(schema)] = schema, self._flattened(schema, depth + 1)
        return self._known[id(schema)][1]

    def both(self, one: object, two: object) -> object:
        """Return a schema for the values that fit both `one` and `two`."""
        if one is False or two is False:
            return False
        if not isinstance(one, Mapping) or not isinstance(two, Mapping):
            return one if isinstance(one, Mapping) else two
        parts = {id(part): part for side in (one, two) for part in (side["allOf"] if type(side) is _Both else [side])}
        self._steps += len(parts)
        return self._pairings.setdefault(frozenset(parts), _Both(allOf=list(parts.values())))

    @functools.cached_property
    def _references(self) -> References:
        return References(self._root, self._draft)

    def _flattened(self, schema: Schema, depth: int) -> list[Branch]:
        found = self._draft.keywords(schema)
        self.faults |= self._draft.faults(schema)
        factors = [_typed(found)]
        if "const" in found or "enum" in found:
            options = [found["const"]] if "const" in found else found["enum"]
            constants = (Branch(const=option) for option in options if _kinds(option))
            factors.append(_distinct(constants) if len(options) <= MAX_OPTIONS else _types_of(constants))
        if "$ref" in found:
            target = self._references.target(schema)
            if target is None:
                self.faults.add("$ref")
            factors.append(self.of(target, depth))
        factors += [self.of(part, depth) for part in found.get("allOf", ())]
        for parts in filter(None, (found.get("anyOf"), found.get("oneOf"))):
            factors.append(self._union([self.of(part, depth) for part in parts]))
        self._steps += 5
        return functools.reduce(self._product, factors)

    def _union(self, parts: list[list[Branch]]) -> list[Branch]:
        self._steps += sum(map(len, parts))
        if self.exhausted or [ANY] in parts:
            return [ANY]
        branches = _distinct(branch for part in parts for branch in part)
        return branches if len(branches) <= MAX_OPTIONS else _types_of(branches)

    def _product(self, ones: list[Branch], twos: list[Branch]) -> list[Branch]:
        """Return the alternatives that fit one of `ones` and one of `twos`. If that makes too many, return `ones`."""
        if [ANY] in (ones, twos):
            return twos if ones == [ANY] else ones
        longest = max(len(ones), len(twos), MAX_PRODUCT)
        if len(ones) * len(twos) > longest * MAX_PRODUCT:
            return ones
        merged = (self._intersect(one, two) for one in ones for two in twos if not self.exhausted)
        product = _distinct(branch for branch in merged if branch is not None)
        return ones if self.exhausted or len(product) > longest else product

    def _intersect(self, one: Branch, two: Branch) -> Branch | None:
        """Return the alternative that fits both `one` and `two`, or None if no value can."""
        self._steps += 1
        if "const" in one or "const" in two:
            constant, other = (one, two) if "const" in one else (two, one)
            if "const" not in other:
                return constant if other["type"] in _kinds(constant["const"]) else None
            kinds = _kinds(other["const"])
            value = other["const"]
            same = kinds == _kinds(constant["const"]) and (kinds & {"object", "array"} or value == constant["const"])
            return constant if same else None
        kind = "integer" if {one["type"], two["type"]} == {"integer", "number"} else one["type"]
        if one["type"] != two["type"] and not {one["type"], two["type"]} <= {"integer", "number"}:
            return None
        merged = Branch({**two, **one, "type": kind})
        for key in one.keys() & two.keys():
            if key.lower().startswith(("min", "exclusivemin", "max", "exclusivemax")):
                merged[key] = (max if "min" in key.lower() else min)(one[key], two[key])
            elif key in ("items", "additionalProperties", "propertyNames"):
                merged[key] = self.both(one[key], two[key])
            elif key == "required":
                merged[key] = list(dict.fromkeys(one[key] + two[key]))
            elif key == "patternProperties":
                merged[key] = one[key] | two[key]
        keys = {**one.get("properties", {}), **two.get("properties", {})}
        if keys:
            merged["properties"] = {key: self.both(at_key(one, key), at_key(two, key)) for key in keys}
        count = max(len(one.get("prefixItems", ())), len(two.get("prefixItems", ())))
        if count:
            merged["prefixItems"] = [self.both(at_index(one, index), at_index(two, index)) for index in range(count)]
        self._steps += len(keys) + count + len(merged.get("required", ())) + len(merged.get("patternProperties", ()))
        return merged


def expanded(branch: Schema) -> Schema:
    """Return a constant object or array as a schema of its type, since it too may have any layout and order of keys."""
    match branch:
        case {"const": {**pairs}}:
            parts = {key: Branch(const=value) for key, value in pairs.items()}
            return {"type": "object", "properties": parts, "required": list(parts), "additionalProperties": False}
        case {"const": [*values]}:
            first = [Branch(const=value) for value in values]
            return {"type": "array", "prefixItems": first, "items": False, "minItems": len(first)}
    return branch


def any_of(parts: list[object]) -> Schema:
    return {"anyOf": [part if is_schema(part) else True for part in parts]}


def at_rest(branch: Schema) -> list[object]:
    """Return the schemas that may describe a value whose key or index is not named."""
    if branch["type"] == "array":
        return [branch.get("items", True)]
    return [*branch.get("patternProperties", {}).values(), branch.get("additionalProperties", True)]


def at_key(branch: Schema, key: str) -> object:
    other = True if branch.get("patternProperties") else branch.get("additionalProperties", True)
    return branch.get("properties", {}).get(key, other)


def at_index(branch: Schema, index: int) -> object:
    first = branch.get("prefixItems", ())
    return first[index] if index < len(first) else branch.get("items", True)


def _typed(found: Schema) -> list[Branch]:
    """Return one alternative for each type that is allowed.

    Without a `type`, keywords narrow the values of their own type and leave the others free.
    """
    if "type" not in found and NARROWING.isdisjoint(found):
        return [ANY]
    kinds = found.get("type", list(KEYWORDS))
    kinds = [kinds] if isinstance(kinds, str) else dict.fromkeys(kinds)
    return [
        Branch({key: found[key] for key in KEYWORDS[kind] if key in found}, type=kind)
        for kind in kinds
        if kind != "integer" or "number" not in kinds
    ]


def _types_of(branches: Iterable[Branch]) -> list[Branch]:
    """Return just the types of `branches`, to use when they are too many.

    llama.cpp's work for a token grows with the square of their number.
    """
    kinds = {kind for one in branches for kind in (_kinds(one["const"]) if "const" in one else [one["type"]])}
    return _typed({"type": sorted(kinds)})


def _kinds(value: Any) -> set[str]:
    """Return the JSON types that `value` has, or none if it is not JSON."""
    if is_number(value):
        return {"number", "integer"} if value == int(value) else {"number"}
    return {KINDS[type(value)]} if type(value) in KINDS else set()


def _distinct(branches: Iterable[Branch]) -> list[Branch]:
    def key(branch: Branch) -> Hashable:
        return frozenset(
            (name, type(value), value if isinstance(value, str | int | float) else id(value))
            for name, value in branch.items()
        )

    return list({key(branch): branch for branch in branches}.values())
