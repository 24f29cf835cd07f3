"""JSON Schema: as a grammar to decode under, and as the check of what was decoded."""

from inhouse.serving.schema.rules import BLANKS, MAX_DEPTH, JsonRules, any_order, compilable, declared, json_literal

__all__ = ["BLANKS", "MAX_DEPTH", "JsonRules", "any_order", "compilable", "declared", "json_literal"]
