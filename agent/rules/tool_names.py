"""The names by which rules, hooks and sub-agents refer to tools: ours, and those that other agents use."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from inhouse.agent.rules import typos

BUILT_IN = {
    "read": ("Read", "LS"),
    "search": ("Grep",),
    "glob": ("Glob",),
    "find": ("Grep",),
    "edit": ("Edit", "MultiEdit"),
    "write": ("Write",),
    "bash": ("Bash", "Shell"),
    "poll": ("BashOutput",),
    "todo": ("TodoWrite",),
    "ask": ("AskUserQuestion",),
    "skill": ("Skill",),
    "task": ("Task", "Agent"),
    "recall": (),
    "remember": (),
    "replan": (),
    "script": (),
    "load_tools": (),
}
"""This maps each of our tools to its names in other agents."""
LACKING = (
    *("WebFetch", "WebSearch", "NotebookEdit", "NotebookRead", "TodoRead", "EnterPlanMode", "ExitPlanMode"),
    *("KillShell", "KillBash", "SlashCommand", "PowerShell", "TaskOutput", "TaskStop", "TaskCreate", "TaskUpdate"),
)
"""inhouse has nothing like these tools of Claude Code. Files that are shared with it often name them."""
KNOWN = tuple(dict.fromkeys(name.lower() for ours, theirs in BUILT_IN.items() for name in (ours, *theirs)))
MCP = "mcp__"


def names_of(tool: str) -> tuple[str, ...]:
    """Return all the names of a tool, with the one that is usual elsewhere first."""
    if "__" in tool:
        return (f"{MCP}{tool}", tool)
    return (*BUILT_IN.get(tool, ()), tool)


def is_named(tool: str, pattern: str) -> bool:
    """Say whether a pattern refers to the tool, in any case: by a glob, by a name elsewhere or by its MCP server."""
    tool = tool.lower()
    pattern = pattern.strip().lower()
    if pattern in map(str.lower, BUILT_IN.get(tool, ())):
        return True
    if "__" not in tool:
        return fnmatchcase(tool, pattern)
    pattern = re.sub(r"[.:/ ]", "_", pattern)  # As in the names that are made for a server's tools.
    return any(fnmatchcase(name, pattern) or name.startswith(f"{pattern}__") for name in names_of(tool))


def check(pattern: str) -> str:
    """Return the pattern without whitespace around it. Raise ValueError if it cannot be meant for any tool."""
    pattern = typos.check_pattern(pattern)
    typos.check_ascii(pattern)
    if not re.fullmatch(r"[\w.*?!\[\]-]+", pattern):
        raise ValueError(f"{pattern!r} is not the name of one tool, or a glob of names")
    if pattern.isalpha():
        typos.check_spelling([pattern.lower()], KNOWN)
    return pattern


def is_unknown(pattern: str, tools: Collection[str]) -> bool:
    """Say whether a pattern refers to no tool, leaving aside Claude Code's and those of a server that is not here."""
    if any(is_named(tool, pattern) for tool in (*BUILT_IN, *LACKING, *tools)):
        return False
    if "__" not in pattern:
        return "*" not in pattern
    server = pattern.removeprefix(MCP).partition("__")[0]
    return any(tool.lower().startswith(f"{server.lower()}__") for tool in tools)
