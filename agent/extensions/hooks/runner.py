"""Running the user's hooks: each gets JSON on its standard input, and answers by its exit status and its output."""

import contextlib
import json
import os
import re
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template
from typing import Any

from inhouse.agent.events import Event, Hooked
from inhouse.agent.extensions.hooks import aliases
from inhouse.agent.extensions.hooks.files import Entry, Hook
from inhouse.agent.rules import tool_names
from inhouse.agent.rules.shell import SHELLS
from inhouse.agent.sandbox import Result
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.disk import read_file
from inhouse.serving.chat import Call

BLOCKING = ("UserPromptSubmit", "PreToolUse", "Stop", "SubagentStop")
"""Where a hook that crashes or hangs blocks."""
SPEAKING = ("SessionStart", "UserPromptSubmit")
"""Where plain output goes to the model."""
BLOCKS, OUTPUT_CHARACTERS = 2, 2**18
PROJECT_VARIABLES = ("INHOUSE_PROJECT_DIR", "CLAUDE_PROJECT_DIR")
CRLF_TEXT = re.compile(rb"[^\0\n]*\r\n")


class Halted(Exception):
    """A hook has ended the run."""


@dataclass(frozen=True)
class HookResult:
    """By the hooks of one point together."""

    block: Hooked | None = None
    context: str = ""
    doubt: str = ""
    """Why the user is to be asked. No hook can allow what the rules do not."""
    arguments: Mapping[str, Any] | None = None
    """To make the call with instead."""
    halt: str = ""


@dataclass(frozen=True)
class Hooks:
    every: Sequence[Hook] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    """That each is told."""

    def at(self, point: str) -> bool:
        return any(hook.point == point for hook in self.every)

    async def about_call(
        self, point: str, bench: ToolContext, record: Callable[[Event], None], call: Call, **facts: object
    ) -> HookResult:
        if not self.at(point):
            return HookResult()
        names, given = tool_names.names_of(call.name), aliases.usual_arguments(call, bench.workspace.root)
        suited = replace(
            self, every=[hook for hook in self.every if hook.point == point and hook.applies_to(call, bench.workspace)]
        )
        return await suited.run(
            point, bench, record, names, tool_name=names[0], tool_input=given, tool_use_id=call.id, **facts
        )

    async def run(
        self,
        point: str,
        bench: ToolContext,
        record: Callable[[Event], None],
        subjects: Sequence[str] = (),
        **facts: object,
    ) -> HookResult:
        """In order, until one blocks. A matcher must fit one of the `subjects`, if there are any."""
        said, done = HookResult(), set[object]()
        for hook in self.every:
            is_matched = hook.point == point and (not subjects or any(map(hook.matcher.fits, subjects)))
            if not is_matched or (hook.entry, hook.project) in done or said.block or said.halt:
                continue
            done.add((hook.entry, hook.project))
            facts |= {"tool_input": said.arguments} if said.arguments else {}
            given = {**self.facts, "cwd": str(bench.workspace.root), "hook_event_name": point, **facts}
            started = time.monotonic()
            event, new = await _carried_out(hook, bench, given)
            event = replace(event, text=bench.shown(event.text), seconds=round(time.monotonic() - started, 3))
            record(event)
            is_barred = event.result == "blocked" or (event.result == "failed" and point in BLOCKING)
            if not hook.entry.only_notifies:
                said = HookResult(
                    event if is_barred else None,
                    bench.shown(f"{said.context}\n{new.context}".strip()),
                    said.doubt or bench.shown(new.doubt),
                    {**_object(facts.get("tool_input")), **new.arguments} if new.arguments else said.arguments,
                    bench.shown(new.halt),
                )
        return said


async def _carried_out(hook: Hook, bench: ToolContext, given: Mapping[str, object]) -> tuple[Hooked, HookResult]:
    sandbox, entry = bench.sandbox, hook.entry
    project, stand_in = hook.project or sandbox.tier.view.top, bench.workspace.stand_in
    if stand_in and project.is_relative_to(stand_in.origin) and not hook.folder:
        project = stand_in.worktree / project.relative_to(stand_in.origin)
    variables = dict.fromkeys(PROJECT_VARIABLES, str(project))
    if entry.args is None:
        words = ["bash", "-c", entry.command]
    else:
        pattern = re.compile(rf"\$\{{({'|'.join(variables)})\}}")
        words = [pattern.sub(lambda name: variables[name[1]], word) for word in (entry.command, *entry.args)]
    data = f"{json.dumps(given)}\n".encode()
    result, errors = await sandbox.consult(words, data, entry.timeout, OUTPUT_CHARACTERS, variables, hook.folder)
    if result.status and (script := _crlf_script(entry, hook.folder or bench.workspace.root, variables)):
        remedy = "Save it with LF endings" + (", then run: inhouse trust" if hook.project else ".")
        text = f"{script} has Windows line endings (CRLF), which a shell cannot run. {remedy}"
        return Hooked(hook.point, entry.command, "failed", text), HookResult()
    return _understood(hook, result, errors)


def _crlf_script(entry: Entry, folder: Path, variables: Mapping[str, str]) -> Path | None:
    """The file that the hook has a shell run, if its lines end so. bash then exits with 2, as if it meant to block."""
    with contextlib.suppress(ValueError, OSError):
        words = shlex.split(entry.command) if entry.args is None else [entry.command, *entry.args]
        if name := next((word for word in words if Path(word).name not in SHELLS and word[:1] != "-"), None):
            script = folder / os.path.expanduser(Template(name).safe_substitute(os.environ | dict(variables)))
            if CRLF_TEXT.match(read_file(Path(os.path.realpath(script)), 4096)):
                return script
    return None


def _understood(hook: Hook, result: Result, errors: str) -> tuple[Hooked, HookResult]:
    event, output = Hooked(hook.point, hook.entry.command, "passed"), result.output.strip()
    if result.status is None:
        return replace(
            event, result="failed", text=f"It was stopped after {hook.entry.timeout:g} seconds."
        ), HookResult()
    if result.status == BLOCKS:
        return replace(event, result="blocked", text=errors.strip() or output or "It gave no reason."), HookResult()
    if result.status:
        where = f"in {hook.folder}" if hook.folder else "in the sandbox"
        return replace(
            event, result="failed", text=f"Exit status {result.status} {where}. {errors}".strip()
        ), HookResult()
    try:
        answer = json.loads(output) if output.startswith("{") else None
    except (ValueError, RecursionError):
        if hook.point not in SPEAKING:  # It may have meant to block.
            return replace(event, result="failed", text="Its output is not valid JSON."), HookResult()
        answer = None
    if not isinstance(answer, dict):
        context = output if hook.point in SPEAKING else ""
        return replace(event, text=context), HookResult(context=context)
    return _from_json(event, answer)


def _from_json(event: Hooked, answer: dict[str, Any]) -> tuple[Hooked, HookResult]:
    fields = answer | _object(answer.get("hookSpecificOutput"))
    fields |= _object(fields.get("decision"))

    def text(*keys: str) -> str:
        return next((fields[key] for key in keys if isinstance(fields.get(key), str) and fields[key]), "")

    decision = text("permissionDecision", "behavior", "decision").strip().lower()
    reason, context = text("permissionDecisionReason", "reason", "message"), text("additionalContext")
    if fields.get("continue") is False:
        halt = text("stopReason") or "It gave no reason."
        return replace(event, result="blocked", text=halt), HookResult(
            halt=f"A {event.point} hook ended the run: {halt}"
        )
    if decision in ("block", "deny"):
        return replace(event, result="blocked", text=reason or "It gave no reason."), HookResult(context=context)
    doubt = f"A hook wants you asked. {reason}".strip() if decision == "ask" else ""
    said = HookResult(None, context, doubt, _object(fields.get("updatedInput")) or None)
    return replace(event, text="\n".join(filter(None, [text("systemMessage"), context]))), said


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
