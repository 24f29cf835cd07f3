"""The one place that decides whether a call may run, and what of its output may be seen."""

import copy
import os
from typing import TYPE_CHECKING, Literal

from inhouse.agent.events import Asked
from inhouse.agent.permissions.judge import FILE_TOOLS, deciding, is_outside, judge, judge_plugin
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.secrets.masks import MaskError, map_texts
from inhouse.agent.user import Ask
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.serving.chat import Call

if TYPE_CHECKING:
    from inhouse.agent.tools.definition import Plugin

BEYOND_UNDO = "It would run outside the sandbox, as you, and is beyond undo."
UNFENCED_CHECK = "The check runs the project's code, which this sandbox cannot keep from .git or from secret files."


class Guard:
    def __init__(self, sandbox: Sandbox, *, yes: bool = False) -> None:
        self.sandbox, self._yes = sandbox, yes
        self._always: set[tuple[bool, str, str]] = set()

    async def admit(self, call: Call, ask: Ask, plugin: "Plugin | None" = None) -> None:
        """Raises ToolError if `call` may not run."""
        workspace, outside = self.sandbox.workspace, plugin.reaches_out if plugin else is_outside(call)
        real = self.real(call) if call.name == "bash" or plugin else call
        parts = judge_plugin(workspace, real, writing=not plugin.reads_only, outside=outside) if plugin else ()
        found = deciding([*judge(workspace, real), *parts])
        if found.verdict.decision == "deny":
            raise ToolError(f"Denied: {found.what}. {found.verdict.why}")
        if found.verdict.decision == "allow":
            return
        key = (outside, call.name, str(call.arguments.get("command") or call.arguments.get("path") or ""))
        if key not in self._always and (outside or not self._yes):
            why = self.masked(f"{found.what}: {found.verdict.why}")
            answer = await ask(Asked("outside", f"{why} {BEYOND_UNDO}", call) if outside else Asked("call", why, call))
            if answer.choice == "absent":
                raise ToolError(f"Not run, since it needs the user's leave and nobody is there. {why}")
            if answer.choice == "no":
                raise ToolError(f"The user refused. {answer.text}".rstrip())
            if answer.choice == "always":
                self._always.add(key)
        if call.name in FILE_TOOLS and "path" in call.arguments:
            workspace.permit(str(call.arguments["path"]), writing=FILE_TOOLS[call.name])

    async def admit_check(self, call: Call, ask: Ask) -> None:
        """Raise ToolError unless a rule allows the check's command, or the user agrees to it."""
        is_allowed = deciding(judge(self.sandbox.workspace, call)).verdict.decision == "allow"
        if not (is_allowed or await self.agrees(call, ask, "call", call.arguments["command"], UNFENCED_CHECK)):
            raise ToolError(f"{UNFENCED_CHECK} Agree with --yes, or see inhouse doctor for a better sandbox.")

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
        """For an admitted call that a hook has doubts about. Raises ToolError if it may not run."""
        if not self._yes and not (answer := await ask(Asked("call", why, call))).agrees:
            raise ToolError(f"Not run, since the user did not agree. {answer.text or why}")

    def moved_to(self, workspace: Workspace) -> "Guard":
        """With a sandbox of its own, and what the user has allowed for good."""
        other = copy.copy(self)
        other.sandbox = Sandbox(workspace, os.environ, cache=self.sandbox.cache)
        return other

    def real(self, call: Call) -> Call:
        """Return a command or a plugin's call with the secrets that the user has typed in the place of their masks."""
        masks = self.sandbox.workspace.masks
        if call.name == "bash" or "__" in call.name:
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
