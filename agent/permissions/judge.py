"""The acts that a call is made of, each with its verdict."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

from inhouse.agent.rules.policy import Verdict
from inhouse.agent.rules.rule import STRICTNESS, Act
from inhouse.agent.rules.shell import parse
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.serving.chat import Call

FILE_TOOLS = {"read": False, "search": False, "edit": True, "write": True}
"""Each with whether it writes."""
PATH_CHARACTERS = 4096
SUBJECTS = {"task": "agent", "skill": "name"}
"""For each tool that starts something by its name, the argument with that name."""
PATH_ARGUMENT = re.compile(r"(?i).*(path|file|filename|dir|directory|folder)s?|source|destination")


@dataclass(frozen=True)
class Judgement:
    what: str
    verdict: Verdict


def judge(workspace: Workspace, call: Call) -> list[Judgement]:
    """At least one, in the order of the call. Raises ToolError for a path that no rule could open."""
    path = call.arguments.get("path")
    if call.name == "bash" and isinstance(call.arguments.get("command"), str):
        return list(_of_script(workspace, call))
    if not isinstance(path, str):
        return [Judgement(call.name, workspace.policy.decide(act)) for act in acts_of(workspace, call)]
    if call.name in FILE_TOOLS:
        workspace.resolve(path, writing=FILE_TOOLS[call.name])
    found = [workspace.policy.decide(act) for act in acts_of(workspace, call)]
    found.append(workspace.restriction(path, writing=FILE_TOOLS.get(call.name, False)))
    return [deciding([Judgement(f"{call.name} {path}", verdict) for verdict in found])]


def acts_of(workspace: Workspace, call: Call) -> list[Act]:
    """Return what a call would do: run each command of its line, touch each spelling of its path, or use its tool."""
    line, path = call.arguments.get("command"), call.arguments.get("path")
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


def judge_plugin(workspace: Workspace, call: Call, *, writing: bool, outside: bool) -> Iterator[Judgement]:
    """What `judge` cannot know: a plugin may write to any path that it is given, or act where no fence holds."""
    if outside and not workspace.policy.decide(Act(call.name)).rule:
        yield Judgement(call.name, Verdict("ask", note="No rule allows this tool."))
    for value in (value for name, value in call.arguments.items() if PATH_ARGUMENT.fullmatch(name)):
        for path in (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)):
            yield Judgement(f"{call.name} {path}", workspace.restriction(path, writing=writing, tool=call.name))


def is_outside(call: Call) -> bool:
    return call.name == "bash" and bool(call.arguments.get("outside"))


def deciding(judgements: list[Judgement]) -> Judgement:
    return max(judgements, key=lambda found: (STRICTNESS[found.verdict.decision], found.verdict.level))


def _of_script(workspace: Workspace, call: Call) -> Iterator[Judgement]:
    text, outside = call.arguments["command"], is_outside(call)
    for act in acts_of(workspace, call):
        words, verdict = act.words or (), workspace.policy.decide(act)
        yield Judgement(" ".join("…" if word is None else shlex.quote(word) for word in words) or text, verdict)
        for word in filter(None, words[1:] if outside else ()):  # No fence keeps it from them there.
            if os.path.exists(workspace.root / word) and (found := workspace.restriction(word)).decision != "allow":
                yield Judgement(f"read {word}", replace(found, decision="ask"))
    for path in parse(text).written:
        with contextlib.suppress(ToolError):
            workspace.resolve(path)
            if (found := workspace.restriction(path, writing=True)).decision != "allow":
                yield Judgement(f"write {path}", found)
