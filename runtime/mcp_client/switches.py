"""The ways in which MCP clients switch off a server, or some of its tools."""

import contextlib
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from inhouse.agent.rules import claude, typos
from inhouse.agent.rules.files import json_object, reading
from inhouse.models import shipped

OFF = ("disabled", "disable")
ON = ("enabled", "enable", "active", "isactive", "isenabled")
TOOL_LISTS = {
    "disabledtools": "disabledTools",
    "excludetools": "disabledTools",
    "enabledtools": "enabledTools",
    "includetools": "enabledTools",
    "allowedtools": "enabledTools",
}
"""This maps each spelling of a list of tools to ours."""


def tidied(entry: dict[str, Any]) -> dict[str, Any]:
    """Return an entry with our own spelling of each switch. Raise ValueError for one that cannot be understood."""
    result = dict[str, Any]()
    for key, value in entry.items():
        if value is None:
            continue
        name = "".join(filter(str.isalnum, key)).lower()
        if name in (*OFF, *ON):
            is_off = _boolean(key, value) == (name in OFF)
            result["disabled"] = is_off or result.get("disabled", False)
        elif name in TOOL_LISTS:
            if result.setdefault(TOOL_LISTS[name], value) != value:
                raise ValueError(f"it has two lists that mean {TOOL_LISTS[name]}")
        else:
            typos.check_spelling([key], ["disabled", "enabled", *TOOL_LISTS])
            result[key] = value
    return result


def is_off(entry: Any) -> bool:
    """Say whether an entry switches its server off. A faulty entry does not, but it fails to load."""
    with contextlib.suppress(ValueError):
        return isinstance(entry, dict) and tidied(entry).get("disabled", False)
    return False


def named_off(document: dict[str, Any]) -> list[str]:
    """Return the servers that a file switches off in a list apart from their entries."""
    gemini = document.get("mcp")
    lists = [document.get("disabledMcpServers"), document.get("disabledMcpjsonServers")]
    lists.append(gemini.get("excluded") if isinstance(gemini, dict) else None)
    names = list[str]()
    for listed in filter(None, lists):
        if not (isinstance(listed, list) and all(isinstance(name, str) for name in listed)):
            raise ValueError("its list of disabled servers is not a list of names")
        names += map(typos.check_pattern, listed)
    return names


def named_off_for_claude(project: Path) -> list[str]:
    """Return the servers of a project's .mcp.json that the user's or the project's Claude Code settings switch off."""
    names = list[str]()
    for file in (*claude.files_in(Path.home()), *claude.files_in(project)):
        with reading(file, f"{shipped.MANUAL}/extending.md describes what inhouse reads there."):
            names += named_off(json_object(file))
    return names


def _boolean(key: str, value: Any) -> bool:
    try:
        return TypeAdapter(bool).validate_python(value.strip() if isinstance(value, str) else value)
    except ValidationError:
        raise ValueError(f"{key} must be true or false") from None
