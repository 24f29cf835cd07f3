"""Checking a value against a client's schema. What cannot be applied of a faulty schema is skipped, and only that."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import referencing
from jsonschema import Draft202012Validator, ValidationError, validators
from pydantic_core import SchemaError, SchemaValidator, core_schema

from inhouse.serving.chat import Schema
from inhouse.serving.schema.keywords import Draft
from inhouse.serving.schema.patterns import SET_OPERATIONS
from inhouse.serving.schema.refs import References

MAX_STEPS = 50_000
REWRITTEN = ("items", "prefixItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
"""`Draft.keywords` gives these in the latest draft's forms."""


def mismatch(schema: Schema | bool, value: object) -> str:
    """How `value` fails to fit `schema`; empty if it fits."""
    error = next(_Check(schema).errors(value), None)
    if error is None:
        return ""
    while error.context:  # Of a union's alternatives, the one that got furthest.
        error = max(error.context, key=lambda inner: (len(inner.path), not inner.message.count("is not of type")))
    message = error.message if len(error.message) < 200 else f"{error.message[:80]}...{error.message[-120:]}"
    return f"{message} (at {error.json_path})."


class _Check:
    def __init__(self, root: Schema | bool) -> None:
        self._root, self._draft = root, Draft(root)
        self._references = References(root, self._draft)
        self._checks = {
            **validators.Draft7Validator.VALIDATORS,
            **self._draft.validator.VALIDATORS,
            **{key: Draft202012Validator.VALIDATORS[key] for key in REWRITTEN},
            "pattern": _pattern,
        }
        self._active: set[tuple[int, int]] = set()
        self._skipped = self._steps = 0

    def errors(self, value: object) -> Iterator[ValidationError]:
        checker = _Checker(self, self._draft.validator.TYPE_CHECKER)
        return checker.descend(value, self._root)
