"""Checking a value against a client's schema. What cannot be applied of a faulty schema is skipped, and only that.

The library checks the plain keywords. Those that hold schemas or patterns are walked here, since its own walk stops
at the first faulty keyword and has no bound on its time.
"""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator

from inhouse.serving.chat import Schema
from inhouse.serving.grammar.schema.keywords import Draft, is_number, names
from inhouse.serving.grammar.schema.matching import searcher
from inhouse.serving.grammar.schema.patterns import FORMATS
from inhouse.serving.grammar.schema.refs import References

MAX_SECONDS = 1.0
MAX_DEPTH = 128
"""How deep a check may nest. It is well short of Python's own limit, at which the library of references panics."""
PLAIN = (
    *("type", "const", "enum", "required", "uniqueItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
Key = str | int


@dataclass(frozen=True)
class _Mismatch:
    message: str
    path: tuple[Key, ...] = ()
    keyword: str = ""


def mismatch(schema: Schema | bool, value: object) -> str:
    """Return how `value` fails to fit `schema`, or "" if it fits. A value that cannot be checked does not fit."""
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return "it holds a number out of range or half a surrogate pair, or is nested too deeply."
    try:
        miss = _Check(schema).miss(schema, value)
    except (TimeoutError, RecursionError):
        return "it is too deep or takes too long to check against its schema. Write a simpler value."
    if miss is None:
        return ""
    message = miss.message if len(miss.message) < 200 else f"{miss.message[:80]}...{miss.message[-120:]}"
    path = "".join(f".{key[:40]}" if isinstance(key, str) else f"[{key}]" for key in miss.path)
    return f"{message} (at ${path}).".encode(errors="backslashreplace").decode()


class _Check:
    def __init__(self, root: Schema | bool) -> None:
        self._draft = Draft(root)
        self._references = References(root, self._draft)
        self._library = self._draft.validator({})
        self._deadline = time.thread_time() + MAX_SECONDS
        self._known: dict[tuple[int, int], _Mismatch | None] = {}
        self._depth = 0
        self._skipped = False
        """Whether a part of the schema was skipped.

        A fit is then no longer certain, and so cannot count against a value.
        """

    def miss(self, schema: object, value: object) -> _Mismatch | None:
        """Return the first way in which `value` fails to fit `schema`, if there is one."""
        if not isinstance(schema, Mapping):
            return _Mismatch(f"{value!r} is not allowed") if schema is False else None
        key = (id(schema), id(value))
        if key not in self._known:
            self._seconds_left()
            if self._depth == MAX_DEPTH:
                raise RecursionError
            self._depth += 1
            self._known[key] = None  # A schema that refers straight to itself allows anything there.
            self._known[key] = next(filter(None, self._misses(schema, value)), None)
            self._depth -= 1
        return self._known[key]

    def _misses(self, schema: Schema, value: Any) -> Iterator[_Mismatch | None]:
        found = self._draft.keywords(schema)
        self._skipped |= bool(self._draft.faults(schema))
        for keyword in filter(found.__contains__, PLAIN):
            errors = Draft202012Validator.VALIDATORS[keyword](self._library, found[keyword], value, found)
            yield from (_Mismatch(error.message, keyword=keyword) for error in errors or ())
        if isinstance(value, str):
            yield from self._string(found, value)
        elif isinstance(value, Mapping):
            yield from self._object(found, value)
        elif isinstance(value, list):
            yield from self._array(found, value)
        # As decimals: in binary, 19.99 is no multiple of 0.01.
        elif "multipleOf" in found and is_number(value) and Fraction(str(value)) % Fraction(str(found["multipleOf"])):
            yield _Mismatch(f"{value} is not a multiple of {found['multipleOf']}")
        yield from (self.miss(part, value) for part in self._also(schema, found, value))
        for keyword in filter(found.__contains__, ("anyOf", "oneOf")):
            misses = [miss for part in found[keyword] if (miss := self.miss(part, value))]
            if len(misses) == len(found[keyword]):
                yield max(misses, key=_progress)
            elif keyword == "oneOf" and len(misses) < len(found[keyword]) - 1 and not self._skipped:
                yield _Mismatch(f"{value!r} fits more than one alternative of a oneOf")
        if "not" in found and not self.miss(found["not"], value) and not self._skipped:
            yield _Mismatch(f"{value!r} must not fit {found['not']!r}")
        rest = "unevaluatedProperties" if isinstance(value, Mapping) else "unevaluatedItems"
        if rest in found:
            left = self._unevaluated(schema, value, rest)
            if not self._skipped:
                yield from (self._inside(found[rest], value, key) for key in left)

    def _also(self, schema: Schema, found: Schema, value: object) -> Iterator[object]:
        """Yield the other schemas that this same value must fit."""
        if "$ref" in found:
            target = self._references.target(schema)
            self._skipped |= target is None
            yield target
        yield from found.get("allOf", ())
        if "if" in found and self.miss(found["if"], value):
            yield found.get("else")
        elif "if" in found and not self._skipped:
            yield found.get("then")
        if isinstance(value, Mapping):
            yield from (part for key, part in _dependencies(found) if key in value)

    def _string(self, found: Schema, value: str) -> Iterator[_Mismatch]:
        if "pattern" in found and self._matches(found["pattern"], value) is False:
            yield _Mismatch(f"{value!r} does not match {found['pattern']!r}")
        if found.get("format") in FORMATS and not self._matches(FORMATS[found["format"]], value):
            yield _Mismatch(f"{value!r} is not a valid {found['format']}: it must match {FORMATS[found['format']]}")

    def _object(self, found: Schema, value: Schema) -> Iterator[_Mismatch | None]:
        for key in value:
            yield self.miss(found.get("propertyNames"), key)
            parts = self._describing(found, value, key) or [found.get("additionalProperties")]
            yield from (self._inside(part, value, key) for part in parts)
        for key, others in _dependencies(found):
            missing = (other for other in names(others) if key in value and other not in value)
            yield from (_Mismatch(f"{other!r} is required with {key!r}") for other in missing)

    def _array(self, found: Schema, value: list[Any]) -> Iterator[_Mismatch | None]:
        first = found.get("prefixItems", ())
        for index in range(len(value)):
            yield self._inside(first[index] if index < len(first) else found.get("items"), value, index)
        if "contains" in found:
            count = sum(not self.miss(found["contains"], item) for item in value)
            if count < found.get("minContains", 1) or (count > found.get("maxContains", count) and not self._skipped):
                yield _Mismatch(f"{count} items fit {found['contains']!r}, which is too few or too many")

    def _inside(self, schema: object, value: Any, key: Key) -> _Mismatch | None:
        """Check the member of `value` at `key` against `schema`."""
        if schema is False:
            return _Mismatch(f"{key!r} was unexpected" if isinstance(key, str) else f"item {key} is one too many")
        miss = self.miss(schema, value[key])
        return replace(miss, path=(key, *miss.path)) if miss else None

    def _describing(self, found: Schema, value: Any, key: Key) -> list[object]:
        """Return the schemas that name or match this key or index. A pattern that cannot be used may match anything."""
        if isinstance(key, int):
            contained = "contains" in found and not self.miss(found["contains"], value[key])
            return [True] if contained or key < len(found.get("prefixItems", ())) else []
        parts = [found["properties"][key]] if key in found.get("properties", ()) else []
        for pattern, part in found.get("patternProperties", {}).items():
            matches = self._matches(pattern, key)
            if matches is not False:
                parts.append(part if matches else True)
        return parts

    def _unevaluated(self, root: Schema, value: Any, rest: str) -> list[Key]:
        """Return the keys or indexes of `value` that no part of `root` describes."""
        is_object = isinstance(value, Mapping)
        left: list[Key] = list(value if is_object else range(len(value) if isinstance(value, list) else 0))
        pending = [root]
        seen = {id(root)}
        while pending and left:
            schema = pending.pop()
            found = self._draft.keywords(schema)
            if ("additionalProperties" if is_object else "items") in found or (rest in found and schema is not root):
                return []
            left = [key for key in left if not self._describing(found, value, key)]
            others = (*found.get("anyOf", ()), *found.get("oneOf", ()), found.get("if"))
            for part in (*self._also(schema, found, value), *others):
                if isinstance(part, Mapping) and id(part) not in seen and not self.miss(part, value):
                    seen.add(id(part))
                    pending.append(part)
        return left

    def _matches(self, pattern: str, text: str) -> bool | None:
        """Return whether `pattern` is found in `text`, or None if the pattern cannot be used."""
        compiled = searcher(pattern)
        seconds = self._seconds_left()
        if compiled is None:
            self._skipped = True
            return None
        return bool(compiled.search(text, timeout=seconds))

    def _seconds_left(self) -> float:
        seconds = self._deadline - time.thread_time()
        if seconds <= 0:
            raise TimeoutError
        return seconds


def _dependencies(found: Schema) -> Iterable[tuple[str, object]]:
    """Return each key with what its presence demands: other keys, or a schema."""
    keywords = ("dependencies", "dependentRequired", "dependentSchemas")
    return (pair for keyword in keywords for pair in found.get(keyword, {}).items())


def _progress(miss: _Mismatch) -> tuple[bool, int, bool]:
    """Rank a union's alternative by how likely it was meant.

    One whose tag differs comes last, and one that got furthest first.
    """
    return miss.keyword != "const", len(miss.path), miss.keyword != "type"
