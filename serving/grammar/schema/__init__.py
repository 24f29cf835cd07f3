"""JSON Schema: as a grammar to decode under, and as the check of what was decoded."""

from inhouse.serving.grammar.schema.check import mismatch
from inhouse.serving.grammar.schema.rules import (
    MAX_DEPTH,
    WHITESPACE,
    JsonRules,
    any_order,
    declared,
    json_literal,
    whitespace_rule,
)
from inhouse.serving.grammar.schema.tools import arguments_mismatch, compilable

__all__ = [
    "MAX_DEPTH",
    "WHITESPACE",
    "JsonRules",
    "any_order",
    "arguments_mismatch",
    "compilable",
    "declared",
    "json_literal",
    "mismatch",
    "whitespace_rule",
]
