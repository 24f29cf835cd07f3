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
from inhouse.agent.workspace.files import Workspace
from inhouse.serving.chat import Call

BLOCKING = ("UserPromptSubmit", "PreToolUse", "Stop", "SubagentStop")
"""The points at which a hook that crashes or hangs blocks."""
ADDING_CONTEXT = ("SessionStart", "UserPromptSubmit")
"""The points at which plain output goes to the model."""
BLOCKS = 2
"""The exit status by which a hook blocks."""
OUTPUT_CHARACTERS = 2**18
PROJECT_VARIABLES = ("INHOUSE_PROJECT_DIR", "CLAUDE_PROJECT_DIR")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
CRLF_TEXT = re.compile(rb"[^\0\n]*\r\n")


class Halted(Exception):
    """A hook has ended the run."""


@dataclass(frozen=True)
class HookResult:
    """What the hooks of one point have said together."""

    block: Hooked | None = None
    context: str = ""
    doubt: str = ""
    """Why the user is to be asked. No hook can allow what the rules do not."""
    arguments: Mapping[str, Any] | None = None
    """The arguments to make the call with instead."""
    halt: str = ""


@dataclass(frozen=True)
class Hooks:
    every: Sequence[Hook] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    """What every hook is told."""

    def at(self, point: str) -> bool:
        return any(hook.point == point for hook in self.every)

    def only(self, *, imposed: bool) -> "Hooks":
        """Return the organisation's hooks, or all the others."""
        return replace(self, every=[hook for hook in self.every if hook.is_imposed == imposed])

    def may_block(self, call: Call, workspace: Workspace) -> bool:
        """Say whether a hook would be run before the call."""
        names = tool_names.names_of(call.name)
        before = (hook for hook in self.every if hook.point == "PreToolUse")
        return any(hook.applies_to(call, workspace) and any(map(hook.matcher.fits, names)) for hook in before)

    async def about_call(
        self, point: str, context: ToolContext, record: Callable[[Event], None], call: Call, **facts: object
    ) -> HookResult:
        if not self.at(point):
            return HookResult()
        names = tool_names.names_of(call.name)
        given = aliases.usual_arguments(call, context.workspace.root)
        suited = replace(
            self,
            every=[hook for hook in self.every if hook.point == point and hook.applies_to(call, context.workspace)],
        )
        return await suited.run(
            point, context, record, names, tool_name=names[0], tool_input=given, tool_use_id=call.id, **facts
        )

    async def run(
        self,
        point: str,
        context: ToolContext,
        record: Callable[[Event], None],
        subjects: Sequence[str] = (),
        **facts: object,
    ) -> HookResult:
        """Run a point's hooks in order, until one blocks. If there are `subjects`, a matcher must fit one."""
        combined = HookResult()
        done = set[object]()
        for hook in self.every:
            is_matched = hook.point == point and (not subjects or any(map(hook.matcher.fits, subjects)))
            if not is_matched or (hook.entry, hook.project) in done or combined.block or combined.halt:
                continue
            done.add((hook.entry, hook.project))
            if combined.arguments:
                facts["tool_input"] = combined.arguments
            given = {**self.facts, "cwd": str(context.workspace.root), "hook_event_name": point, **facts}
            started = time.monotonic()
            event, new = await _run_hook(hook, context, given)
            event = replace(event, text=context.shown(event.text), seconds=round(time.monotonic() - started, 3))
            record(event)
            is_barred = event.result == "blocked" or (event.result == "failed" and point in BLOCKING)
            if not hook.entry.only_notifies:
                combined = HookResult(
                    event if is_barred else None,
                    context.shown(f"{combined.context}\n{new.context}".strip()),
                    combined.doubt or context.shown(new.doubt),
                    {**_object(facts.get("tool_input")), **new.arguments} if new.arguments else combined.arguments,
                    context.shown(new.halt),
                )
        return combined


async def _run_hook(hook: Hook, context: ToolContext, given: Mapping[str, object]) -> tuple[Hooked, HookResult]:
    sandbox = context.sandbox
    entry = hook.entry
    project = hook.project or sandbox.tier.view.top
    stand_in = context.workspace.stand_in
    if stand_in and project.is_relative_to(stand_in.origin) and not hook.folder:
        project = stand_in.worktree / project.relative_to(stand_in.origin)
    variables = dict.fromkeys(PROJECT_VARIABLES, str(project))
    if entry.args is None:
        words = ["bash", "-c", entry.command]
    else:
        pattern = re.compile(rf"\$\{{({'|'.join(variables)})\}}")
        words = [pattern.sub(lambda name: variables[name[1]], word) for word in (entry.command, *entry.args)]
    if hook.is_imposed and hook.folder:  # PATH, BASH_ENV or SHELLOPTS could make it do nothing.
        fixed = variables | {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}
        words = ["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in fixed.items()), *words]
    data = f"{json.dumps(given)}\n".encode()
    result, errors = await sandbox.consult(words, data, entry.timeout, OUTPUT_CHARACTERS, variables, hook.folder)
    script = _crlf_script(entry, hook.folder or context.workspace.root, variables) if result.status else None
    if script:
        remedy = "Save it with LF endings" + (", then run: inhouse trust" if hook.project else ".")
        text = f"{script} has Windows line endings (CRLF), which a shell cannot run. {remedy}"
        return Hooked(hook.point, entry.command, "failed", text), HookResult()
    return _interpret(hook, result, errors)


def _crlf_script(entry: Entry, folder: Path, variables: Mapping[str, str]) -> Path | None:
    """Return the hook's script if its lines end in CRLF. bash then exits with 2, as if it meant to block."""
    with contextlib.suppress(ValueError, OSError):
        words = shlex.split(entry.command) if entry.args is None else [entry.command, *entry.args]
        if name := next((word for word in words if Path(word).name not in SHELLS and word[:1] != "-"), None):
            script = folder / os.path.expanduser(Template(name).safe_substitute(os.environ | dict(variables)))
            if CRLF_TEXT.match(read_file(Path(os.path.realpath(script)), 4096)):
                return script
    return None


def _interpret(hook: Hook, result: Result, errors: str) -> tuple[Hooked, HookResult]:
    event = Hooked(hook.point, hook.entry.command, "passed")
    output = result.output.strip()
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
        if hook.point not in ADDING_CONTEXT:  # It may have meant to block.
            return replace(event, result="failed", text="Its output is not valid JSON."), HookResult()
        answer = None
    if not isinstance(answer, dict):
        context = output if hook.point in ADDING_CONTEXT else ""
        return replace(event, text=context), HookResult(context=context)
    return _from_json(event, answer)


def _from_json(event: Hooked, answer: dict[str, Any]) -> tuple[Hooked, HookResult]:
    fields = answer | _object(answer.get("hookSpecificOutput"))
    fields |= _object(fields.get("decision"))

    def text(*keys: str) -> str:
        return next((fields[key] for key in keys if isinstance(fields.get(key), str) and fields[key]), "")

    decision = text("permissionDecision", "behavior", "decision").strip().lower()
    reason = text("permissionDecisionReason", "reason", "message")
    context = text("additionalContext")
    if fields.get("continue") is False:
        halt = text("stopReason") or "It gave no reason."
        return replace(event, result="blocked", text=halt), HookResult(
            halt=f"A {event.point} hook ended the run: {halt}"
        )
    if decision in ("block", "deny"):
        return replace(event, result="blocked", text=reason or "It gave no reason."), HookResult(context=context)
    doubt = f"A hook wants you asked. {reason}".strip() if decision == "ask" else ""
    combined = HookResult(None, context, doubt, _object(fields.get("updatedInput")) or None)
    return replace(event, text="\n".join(filter(None, [text("systemMessage"), context]))), combined


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
