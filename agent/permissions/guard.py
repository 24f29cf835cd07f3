"""Judging each call by the rules, asking the user where they say so, and masking its output."""

import copy
import os
from typing import Literal

from inhouse.agent.events import Asked
from inhouse.agent.permissions.effects import RUNS_SHELL, Effects
from inhouse.agent.permissions.judge import Judgement, deciding, is_outside, judge
from inhouse.agent.rules.policy import Verdict
from inhouse.agent.rules.prefixes import prefix_of
from inhouse.agent.rules.rule import Rule
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.secrets.masks import MaskError, map_texts
from inhouse.agent.user import Ask
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.serving.chat import Call

BEYOND_UNDO = "It would run outside the sandbox, as you, and is beyond undo."
UNCONFINED_CHECK = "The check runs the project's code, which this sandbox cannot keep from .git or from secret files."
UNFENCED = "this sandbox cannot fence it in. To allow it, run: inhouse trust"
TRY_INSIDE = "If it needs only the project's files, make the call again without outside."
AGAINST_THE_RULES = "your rules do not let it run unasked"


class Guard:
    def __init__(self, sandbox: Sandbox, *, yes: bool = False) -> None:
        self.sandbox = sandbox
        self._yes = yes
        self._always: set[tuple[bool, str, str]] = set()
        self._prefixes: list[Rule] = []

    async def admit(self, call: Call, effects: Effects, ask: Ask, workspace: Workspace | None = None) -> None:
        """Raise ToolError if the rules, or the user where they are to be asked, do not let `call` run."""
        workspace = workspace or self.sandbox.workspace
        outside = effects.reaches_out or is_outside(call)
        if effects.is_read_only and (is_outside(call) or (effects.is_shell and call.arguments.get("background"))):
            raise ToolError("Commands are read-only for now, and cannot run outside the sandbox or in the background.")
        judgements = self._judge(workspace, self.unmasked(call, effects), effects)
        found = deciding(judgements)
        if found.verdict.decision == "deny":
            raise ToolError(f"Denied: {found.what}. {found.verdict.why}")
        if found.verdict.decision == "allow":
            return
        key = (outside, call.name, str(call.arguments.get("command") or call.arguments.get("path") or ""))
        if key not in self._always and (outside or not self._yes):
            why = self.masked(f"{found.what}: {found.verdict.why}")
            prefixes = self._prefixes_for(workspace, judgements)
            if outside:
                answer = await ask(Asked("outside", f"{why} {BEYOND_UNDO}", call, prefixes))
            else:
                answer = await ask(Asked("call", why, call, prefixes))
            if answer.choice == "absent":
                refusal = f"Not run, since it needs the user's permission and nobody is there. {why}"
                raise ToolError(f"{refusal} {TRY_INSIDE}" if is_outside(call) else refusal)
            if not answer.agrees:
                raise ToolError(f"The user refused. {answer.text}".rstrip())
            if answer.choice == "always":
                self._always.add(key)
            if answer.choice in ("prefix", "save") and prefixes:
                self._prefixes.append(Rule(decision="allow", command=prefixes, outside=outside))
        if effects.opens_path and "path" in call.arguments:
            workspace.permit(str(call.arguments["path"]), writing=effects.writes_path)

    async def admit_check(self, call: Call, ask: Ask) -> None:
        """Raise ToolError unless a rule allows the check's command, or the user agrees to it."""
        is_allowed = deciding(self._judge(self.sandbox.workspace, call, RUNS_SHELL)).verdict.decision == "allow"
        if not (is_allowed or await self.agrees(call, ask, "call", call.arguments["command"], UNCONFINED_CHECK)):
            raise ToolError(f"{UNCONFINED_CHECK} Agree with --yes, or see inhouse doctor for a better sandbox.")

    def refusal_of_found(self, command: str, *, is_trusted: bool) -> str:
        """Return why the project's own tests or linter may not run unasked, or nothing if they may."""
        if not (is_trusted or self.sandbox.tier.protects_workspace):
            return UNFENCED
        call = Call("bash", {"command": command})
        decision = deciding(self._judge(self.sandbox.workspace, call, RUNS_SHELL)).verdict.decision
        is_agreed = is_trusted or self._yes or (False, call.name, command) in self._always
        return "" if decision == "allow" or (decision == "ask" and is_agreed) else AGAINST_THE_RULES

    async def agrees(self, call: Call, ask: Ask, kind: Literal["call", "irreversible"], subject: str, why: str) -> bool:
        """Ask the user about `subject`, unless they have agreed for good. --yes agrees to nothing irreversible."""
        key = (False, f"{kind} by {call.name}", subject)
        if key in self._always or (self._yes and kind == "call"):
            return True
        answer = await ask(Asked(kind, why, call))
        if answer.choice == "always":
            self._always.add(key)
        return answer.agrees

    async def confirm(self, call: Call, ask: Ask, why: str) -> None:
        """Ask about an admitted call that a hook has doubts about, and raise ToolError if it may not run."""
        if not self._yes and not (answer := await ask(Asked("call", why, call))).agrees:
            raise ToolError(f"Not run, since the user did not agree. {answer.text or why}")

    def moved_to(self, workspace: Workspace) -> "Guard":
        """Return a guard for another workspace, with a sandbox of its own and what the user has allowed for good."""
        other = copy.copy(self)
        other.sandbox = Sandbox(workspace, os.environ, cache=self.sandbox.cache)
        return other

    def unmasked(self, call: Call, effects: Effects) -> Call:
        """Give a command or an external tool the secrets that the user has typed, in the place of their masks."""
        if not (effects.is_shell or effects.is_external):
            return call
        masks = self.sandbox.workspace.masks
        if effects.is_shell or "__" in call.name:
            try:
                masks.require_usable(str(call.arguments))
            except MaskError as error:
                raise ToolError(str(error)) from error
        return map_texts(call, masks.restored)

    def masked(self, text: str) -> str:
        return self.sandbox.workspace.masks.masked(text)

    def close(self) -> None:
        """End whatever the run has left running."""
        self.sandbox.close()

    def _judge(self, workspace: Workspace, call: Call, effects: Effects) -> list[Judgement]:
        """Judge a call by the rules, and by the prefixes that the user has allowed in this conversation."""
        judgements = []
        for found in judge(workspace, call, effects):
            act = found.command if found.verdict.decision == "ask" else None
            is_answered = act and any(workspace.policy.answers(rule, act) for rule in self._prefixes)
            judgements.append(Judgement(found.what, Verdict("allow")) if is_answered else found)
        return judgements

    def _prefixes_for(self, workspace: Workspace, judgements: list[Judgement]) -> tuple[str, ...]:
        """Return the prefixes that would together spare the user this question, or none if any part has no safe one."""
        prefixes = []
        for act in (found.command for found in judgements if found.verdict.decision == "ask"):
            prefix = prefix_of(act.words or ()) if act else None
            if not (act and prefix) or self.masked(prefix) != prefix:
                return ()
            if not workspace.policy.answers(Rule(decision="allow", command=(prefix,), outside=act.outside), act):
                return ()
            prefixes.append(prefix)
        return tuple(dict.fromkeys(prefixes))
