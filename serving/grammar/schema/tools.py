"""What becomes of a tool whose schema is odd. It stays usable, and the other tools are not affected."""

import functools
import json
import logging
from dataclasses import replace

from inhouse.serving.chat import Schema, Tool
from inhouse.serving.grammar.gbnf import Grammar
from inhouse.serving.grammar.schema.check import mismatch
from inhouse.serving.grammar.schema.rules import JsonRules

MAX_CACHED_BYTES = 32_000
ANY_ARGUMENTS = {"type": "object"}

log = logging.getLogger(__name__)


def compilable(tool: Tool) -> Tool:
    """Return the tool, or one that takes any object if its schema would spoil the grammar that all tools share."""
    try:
        text = json.dumps(tool.parameters, ensure_ascii=False).encode()
        obstacle, faults = (_trial if len(text) < MAX_CACHED_BYTES else _trial.__wrapped__)(text)
    except (ValueError, TypeError, RecursionError):
        obstacle = "is nested too deeply, or is not valid JSON text"
        faults = ""
    if obstacle:
        log.warning("The tool %r is decoded as any JSON object, since its schema %s.", tool.name, obstacle)
        return replace(tool, parameters=ANY_ARGUMENTS)
    if faults:
        log.warning("The schema of the tool %r has keywords that cannot be applied: %s.", tool.name, faults)
    return tool


def is_sound(schema: Schema) -> bool:
    """Return whether `compilable` would accept `schema` without a warning."""
    try:
        return not any(_trial(json.dumps(schema, ensure_ascii=False).encode()))
    except (ValueError, TypeError, RecursionError):
        return False


def arguments_mismatch(schema: Schema, arguments: object) -> str:
    """Return how `arguments` fail to fit `schema`, or "".

    A schema that no object can fit is not held against a call.
    """
    return mismatch(schema if JsonRules(Grammar(), schema).objects() else ANY_ARGUMENTS, arguments)


@functools.lru_cache(maxsize=512)
def _trial(text: bytes) -> tuple[str, str]:
    """Compile a schema, and return what keeps it from being used and which of its keywords are faulty."""
    schema = json.loads(text)
    rules = JsonRules(Grammar(), schema)
    if not isinstance(schema, dict) or not rules.objects():
        return "does not describe an object", ""
    rules.arguments()
    obstacle = "would give too large a grammar" if rules.exhausted else ""
    return obstacle, ", ".join(sorted(rules.faults))
