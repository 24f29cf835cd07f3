"""Narrowing a tool's schema to what exists, so that a call that was untrue of the workspace can be decoded again."""

import difflib
from collections.abc import Collection
from dataclasses import replace

from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools import builtin
from inhouse.serving.chat import RUN_OF_LINES, Schema, Tool

MAX_LINES = 200
MAX_LINE_LENGTH = 400


def narrowed(name: str, **properties: Schema) -> Tool:
    """Return the schema of a basic tool, with these schemas for some of its parameters."""
    (tool,) = (tool.schema for tool in builtin.offered() if tool.name == name)
    return replace(tool, parameters={**tool.parameters, "properties": tool.parameters["properties"] | properties})


def edit_of(path: str, text: str, missed: str) -> Tool | None:
    """Return an edit of the same file, whose `old` is a run of its lines: in a long file, of those around `missed`."""
    lines = lines_of(text.encode(errors="replace").decode())
    near = difflib.get_close_matches(missed.strip().partition("\n")[0][:MAX_LINE_LENGTH], lines, n=1, cutoff=0)
    first = max(0, lines.index(near[0]) - MAX_LINES // 2) if len(lines) > MAX_LINES else 0
    window = [line[:MAX_LINE_LENGTH] for line in lines[first : first + MAX_LINES]]
    if not "".join(window).strip():
        return None
    return narrowed("edit", path={"const": path}, old={"type": "string", RUN_OF_LINES: window})


def read_of(missed: str, names: Collection[str]) -> Tool | None:
    near = difflib.get_close_matches(missed, names, n=5)
    return narrowed("read", path={"type": "string", "enum": near}) if near else None
