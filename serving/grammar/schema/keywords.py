"""Which of a schema's keywords count. The grammar and validation both read schemas through this, and so agree."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from jsonschema import Draft4Validator, Draft6Validator, Draft7Validator, Draft201909Validator, Draft202012Validator

from inhouse.serving.chat import Schema

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
DRAFTS = {
    "draft-03": Draft4Validator,
    "draft-04": Draft4Validator,
    "draft-06": Draft6Validator,
    "draft-07": Draft7Validator,
    "2019-09": Draft201909Validator,
}
COMPANIONS = {"then", "else", "additionalItems", "exclusiveMinimum", "exclusiveMaximum"}
"""The keywords that have no check of their own, since another keyword reads them."""


def is_schema(value: object) -> bool:
    return isinstance(value, Mapping | bool)


def is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def list_of(value: object, fits: Callable[[Any], bool]) -> bool:
    """Return whether `value` is a list that is not empty, and all of whose items `fits` accepts."""
    return isinstance(value, list | tuple) and len(value) > 0 and all(map(fits, value))


def names(value: object) -> list[str]:
    """Return the keys in a `required`, whatever a client has put there."""
    return [name for name in value if isinstance(name, str)] if isinstance(value, list | tuple | set) else []


SHAPES: list[tuple[str, Callable[[Any], bool]]] = [
    ("type", lambda value: value in TYPES or list_of(value, TYPES.__contains__)),
    ("enum allOf prefixItems", lambda value: list_of(value, lambda _: True)),
    ("anyOf oneOf", lambda value: list_of(value, is_schema)),
    ("required", lambda value: isinstance(value, list | tuple)),
    ("$ref pattern format", lambda value: isinstance(value, str)),
    ("$dynamicRef $recursiveRef", lambda _: False),
    (
        "properties patternProperties dependencies dependentRequired dependentSchemas",
        lambda value: isinstance(value, Mapping),
    ),
    ("additionalProperties additionalItems propertyNames contains not if then else", is_schema),
    ("unevaluatedProperties unevaluatedItems", is_schema),
    ("items", lambda value: is_schema(value) or isinstance(value, list)),
    ("uniqueItems", lambda value: isinstance(value, bool)),
    ("minimum maximum", is_number),
    ("exclusiveMinimum exclusiveMaximum", lambda value: is_number(value) or isinstance(value, bool)),
    ("multipleOf", lambda value: is_number(value) and value > 0),
    (
        "minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains",
        lambda value: is_number(value) and value >= 0,
    ),
]
SHAPE = {keyword: fits for keywords, fits in SHAPES for keyword in keywords.split()}


class Draft:
    """The draft that `root` declares, or else the latest."""

    def __init__(self, root: object) -> None:
        uri = root.get("$schema") if isinstance(root, Mapping) else None
        name = re.search("|".join(DRAFTS), uri) if isinstance(uri, str) else None
        self.validator: Any = DRAFTS[name[0]] if name else Draft202012Validator
        self._ref_stands_alone = bool(name and name[0].startswith("draft"))
        self._known = {*self.validator.VALIDATORS, *COMPANIONS}
        if not self._ref_stands_alone:
            self._known |= {"minContains", "maxContains"}
        if not name:
            self._known.add("dependencies")

    def faults(self, schema: Schema) -> set[str]:
        """Return the keywords whose values make no sense."""
        return {key for key, value in schema.items() if key in self._known and key in SHAPE and not SHAPE[key](value)}

    def keywords(self, schema: Schema) -> dict[str, Any]:
        """Return the keywords of `schema` that apply, in the latest draft's forms.

        Clients mix in older forms without saying so.

        Where something else stands in the place of a schema, it allows any value.
        """
        found = {key: schema[key] for key in schema if key in self._known}
        for key in self.faults(schema):
            del found[key]
        if "$ref" in found and self._ref_stands_alone:
            return {"$ref": found["$ref"]}
        if isinstance(found.get("items"), list):
            found["prefixItems"] = found.pop("items")
            if "additionalItems" in found:
                found["items"] = found["additionalItems"]
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(found.get(flag), bool):
                is_exclusive = found.pop(flag)
                if is_exclusive and bound in found:
                    found[flag] = found.pop(bound)
        if "required" in found:
            found["required"] = names(found["required"])
        return found
