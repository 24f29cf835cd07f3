"""The rules that deny or ask in Claude Code's settings. What those settings allow is never read."""

import functools
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from inhouse.agent.rules import tool_names, typos
from inhouse.agent.rules.files import is_present, json_object, reading
from inhouse.agent.rules.policy import Level, Source
from inhouse.agent.rules.rule import Act, Decision, Permissions, Rule, check_command, check_path, literal_path
from inhouse.models import shipped

FOLDER = ".claude"
SETTINGS = (f"{FOLDER}/settings.json", f"{FOLDER}/settings.local.json")
DECISIONS: tuple[Decision, ...] = ("deny", "ask")
FAMILIES = {"read": ("read", "search", "glob", "find"), "edit": ("edit", "write")}
"""Claude Code applies a rule for Read to all tools that read, and one for Edit to all that write."""
SYNTAX = re.compile(r"(?s)([^()]+?)\s*(?:\((.*)\))?")
SEVERAL = re.compile(r"\)\s*[|,]+\s*[A-Z]\w+\(")
PARAMETER = re.compile(
    r"(command|description|timeout|run_in_background|dangerouslyDisableSandbox|model|isolation):[^*]"
)


class ClaudeRule(Rule):
    """This rule matches what it would in Claude Code, and also what a rule of ours with its words would."""

    written: str
    text: str = ""
    """This is a glob of a command's text, in which a star can span words."""
    subject: str = ""
    """This is a glob of the name of a sub-agent or a skill."""

    @property
    def is_specific(self) -> bool:
        return bool(self.path or self.text or self.subject)

    def title(self, number: int) -> str:
        return f"rule {self.written}"

    def matches(self, act: Act, top: str, home: str) -> bool:
        if self.subject:
            return fnmatchcase(act.subject.lower(), self.subject.lower())
        if not self.text:
            return super().matches(act, top, home)
        if not self.command:  # It spans several commands or has a redirect, so only the whole line can match.
            return _is_text_match(_spaced(act.line), f"*{_spaced(self.text)} *")
        command = " ".join(word or "" for word in act.words or ())
        return _is_text_match(command, self.text) or super().matches(act, top, home)


def files_in(folder: Path) -> list[Path]:
    """Return the files of settings that a project or a home folder has."""
    return [folder / name for name in SETTINGS if os.path.lexists(folder / FOLDER) and is_present(folder / name)]


def source(file: Path, level: Level, project: Path, current: Path) -> Source:
    """Read a file's rules for a run in the `current` folder. Each that is not understood gets a warning."""
    anchors = (literal_path(project), literal_path(current))
    rules: list[Rule] = []
    warnings: list[str] = []
    with reading(file, f"{shipped.MANUAL}/permissions.md describes what inhouse reads there."):
        entries = _entries(json_object(file))
    for decision, written in entries:
        try:
            rules.append(translate(written, decision, anchors))
        except ValueError as error:
            warnings.append(f"The rule {written!r} in {file} is not understood, and has no effect: {error}.")
    permissions = Permissions.model_construct(rule=tuple(rules))
    return Source(level, str(file), permissions, Path("/"), only_tightens=True, warnings=tuple(warnings))


def translate(written: str, decision: Decision, anchors: Sequence[str]) -> ClaudeRule:
    """Turn a rule such as Bash(git push *) into one of ours, or raise ValueError.

    The `anchors` are patterns of the folders that a relative path starts from. The project's is the first.
    """
    found = SYNTAX.fullmatch(written.strip())
    if not found or SEVERAL.search(written):
        raise ValueError(f"{written!r} is neither Tool nor Tool(pattern)")
    name = tool_names.check(found[1])
    specifier = (found[2] or "").strip(" ")
    tools = FAMILIES.get(name.lower(), (name,))
    rule = functools.partial(ClaudeRule.model_construct, None, decision=decision, tool=tools, written=written)
    ours = {tool for tool in tool_names.BUILT_IN if tool_names.is_named(tool, name)}
    if specifier in ("", "*") or not (ours or "__" in name):
        return rule()
    specifier = typos.check_pattern(specifier)
    if PARAMETER.match(specifier):
        raise ValueError("inhouse has no rules on a call's other arguments")
    if ours == {"bash"}:
        return rule(text=specifier, command=_commands(specifier))
    if ours in ({"task"}, {"skill"}):
        return rule(subject=re.sub(r"[: ]\*$", "", specifier).lstrip("/") or "*")
    if ours & {*FAMILIES["read"], *FAMILIES["edit"]}:
        return rule(path=_paths(specifier, anchors))
    raise ValueError(f"a rule for {name} takes no pattern")


def _entries(settings: dict[str, Any]) -> list[tuple[Decision, str]]:
    """Return each rule that denies or asks, as it is written, with its decision."""
    typos.check_spelling(settings, ["permissions"])
    permissions = settings.get("permissions") or {}
    if not isinstance(permissions, dict):
        raise ValueError('"permissions" is not a JSON object')
    typos.check_spelling(permissions, DECISIONS)
    entries = list[tuple[Decision, str]]()
    for decision in DECISIONS:
        listed = permissions.get(decision) or []
        if not (isinstance(listed, list) and all(isinstance(written, str) for written in listed)):
            raise ValueError(f'"{decision}" is not a list of strings')
        entries += [(decision, written) for written in listed]
    return entries


def _commands(specifier: str) -> tuple[str, ...]:
    """Return the specifier as a pattern of our own, unless it is more than one command's words."""
    try:
        return (check_command(specifier.removesuffix(":*")),)
    except ValueError:
        return ()


def _is_text_match(text: str, glob: str) -> bool:
    """Match as Claude Code does: only a star is special, and a last one after a space or a colon can be left out."""
    glob = re.sub(r"[\[?]", r"[\g<0>]", glob)
    return fnmatchcase(text, glob) or fnmatchcase(f"{text} ", glob.replace(":*", " *"))


def _spaced(line: str) -> str:
    """Return the line with one space between its words, and around each operator."""
    return " ".join(re.sub(r"[|&;<>]+", r" \g<0> ", line.replace(":*", " *")).split())


def _paths(specifier: str, anchors: Sequence[str]) -> tuple[str, ...]:
    """Return patterns that start at the root of the file system or at the home folder."""
    pattern = re.sub(r"\\([\[\]()!# ])", r"\1", specifier)
    pattern = re.sub(r"(?<=[^*/])(/\*\*)?/\*$", "/**", pattern)  # It means the same, and spares judging each file.
    check_path(pattern.replace("../", ""))
    if pattern.startswith("~/"):
        return (pattern,)
    if pattern.startswith("//"):
        return (os.path.normpath(pattern[1:]),)
    if pattern.startswith("/"):  # Claude Code starts it at the project, but many write it for an absolute path.
        folders = [anchors[0], "/"]
    else:
        folders = list(anchors)
        pattern = pattern.removeprefix("./")
        if "/" not in pattern.removesuffix("/**").rstrip("/") and not pattern.startswith(".."):
            pattern = f"**/{pattern}"
    paths = (os.path.normpath(f"{folder.rstrip('/')}/{pattern.lstrip('/')}") for folder in folders)
    return tuple(dict.fromkeys(paths))
