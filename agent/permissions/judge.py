"""The acts that a call is made of, each with its verdict."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

from inhouse.agent.permissions.effects import Effects
from inhouse.agent.rules.policy import Verdict
from inhouse.agent.rules.rule import STRICTNESS, Act
from inhouse.agent.rules.shell import parse
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.serving.chat import Call

PATH_CHARACTERS = 4096
SUBJECTS = {"task": "agent", "skill": "name"}
"""For each tool that starts something by its name, the argument with that name."""
PATH_ARGUMENT = re.compile(r"(?i).*(path|file|filename|dir|directory|folder)s?|source|destination")


@dataclass(frozen=True)
class Judgement:
    what: str
    verdict: Verdict
    command: Act | None = None
    """This is set if the judgement is about running one command of a line."""


def judge(workspace: Workspace, call: Call, effects: Effects) -> list[Judgement]:
    """Return at least one judgement, in the order of the call. Raise ToolError for a path that no rule could open."""
    path = call.arguments.get("path")
    if effects.is_shell and isinstance(call.arguments.get("command"), str):
        return list(_of_script(workspace, call))
    if isinstance(path, str):
        if effects.opens_path:
            workspace.resolve(path, writing=effects.writes_path)
        verdicts = [workspace.policy.decide(act) for act in acts_of(workspace, call)]
        verdicts.append(workspace.restriction(path, writing=effects.writes_path))
        found = [deciding([Judgement(f"{call.name} {path}", verdict) for verdict in verdicts])]
    else:
        found = [Judgement(call.name, workspace.policy.decide(act)) for act in acts_of(workspace, call)]
    if effects.is_external:
        found += _of_external(workspace, call, effects)
    return found


def acts_of(workspace: Workspace, call: Call) -> list[Act]:
    """Return what a call would do: run each command of its line, touch each spelling of its path, or use its tool."""
    line = call.arguments.get("command")
    path = call.arguments.get("path")
    if call.name == "bash" and isinstance(line, str):
        script = parse(line)
        named = {word.rpartition("=")[2] for words in script.commands for word in words if word}
        places = tuple(place for word in filter(_could_be_path, named) for place in workspace.spellings(word))
        act = Act("bash", outside=is_outside(call), is_plain=script.is_plain, line=line, places=places)
        return [replace(act, words=words) for words in script.commands or [()]]
    if isinstance(path, str) and "\0" not in path:
        return [Act(call.name, name) for name in workspace.spellings(path)]
    subject = str(call.arguments.get(SUBJECTS.get(call.name, ""), ""))
    return [Act(call.name, subject=subject.strip(" /").partition("/")[0])]


def _could_be_path(word: str) -> bool:
    return word.isprintable() and len(word) < PATH_CHARACTERS


def _of_external(workspace: Workspace, call: Call, effects: Effects) -> Iterator[Judgement]:
    """Judge what another program may do: write to any path that it is given, or act beyond the sandbox."""
    if effects.reaches_out and not workspace.policy.decide(Act(call.name)).rule:
        yield Judgement(call.name, Verdict("ask", note="No rule allows this tool."))
    for path in path_arguments(call):
        verdict = workspace.restriction(path, writing=not effects.is_read_only, tool=call.name)
        yield Judgement(f"{call.name} {path}", verdict)


def path_arguments(call: Call) -> Iterator[str]:
    """Yield the values of the arguments whose names suggest a path or a list of paths."""
    for name, value in call.arguments.items():
        if PATH_ARGUMENT.fullmatch(name):
            values = value if isinstance(value, list) else [value]
            yield from (each for each in values if isinstance(each, str))


def is_outside(call: Call) -> bool:
    return call.name == "bash" and bool(call.arguments.get("outside"))


def deciding(judgements: list[Judgement]) -> Judgement:
    return max(judgements, key=lambda found: (STRICTNESS[found.verdict.decision], found.verdict.level))


def _of_script(workspace: Workspace, call: Call) -> Iterator[Judgement]:
    text = call.arguments["command"]
    outside = is_outside(call)
    for act in acts_of(workspace, call):
        words = act.words or ()
        verdict = workspace.policy.decide(act)
        yield Judgement(" ".join("…" if word is None else shlex.quote(word) for word in words) or text, verdict, act)
        for word in filter(None, words[1:] if outside else ()):  # Nothing hides a file from it there.
            if os.path.exists(workspace.root / word) and (found := workspace.restriction(word)).decision != "allow":
                yield Judgement(f"read {word}", replace(found, decision="ask"))
    for path in parse(text).written:
        with contextlib.suppress(ToolError):
            workspace.resolve(path)
            if (found := workspace.restriction(path, writing=True)).decision != "allow":
                yield Judgement(f"write {path}", found)
