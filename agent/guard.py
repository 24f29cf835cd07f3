"""The one place that decides whether a call may run, and what of its output may be seen."""

import copy
import os
from typing import TYPE_CHECKING

from inhouse.agent.events import Asked
from inhouse.agent.permissions.judge import FILE_TOOLS, deciding, is_outside, judge, judge_plugin
from inhouse.agent.permissions.masks import MASK
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.user import Ask
from inhouse.agent.workspace import ToolError, Workspace
from inhouse.serving.chat import Call

if TYPE_CHECKING:
    from inhouse.agent.tools.plugin import Plugin

BEYOND_UNDO = "It would run outside the sandbox, as you, and is beyond undo."


class Guard:
    def __init__(self, sandbox: Sandbox, *, yes: bool = False) -> None:
        self.sandbox, self._yes = sandbox, yes
        self._always: set[tuple[bool, str, str]] = set()

    async def admit(self, call: Call, ask: Ask, plugin: "Plugin | None" = None) -> None:
        """Raises ToolError if `call` may not run."""
        workspace, outside = self.sandbox.workspace, plugin.reaches_out if plugin else is_outside(call)
        if (call.name == "bash" or "__" in call.name) and (mask := MASK.search(str(call.arguments))):
            raise ToolError(f"{mask[0]} only hides a secret, and would be taken for it. Use edit, which keeps it.")
        parts = judge_plugin(workspace, call, writing=not plugin.reads_only, outside=outside) if plugin else ()
        found = deciding([*judge(workspace, call), *parts])
        if found.verdict.decision == "deny":
            raise ToolError(f"Denied: {found.what}. {found.verdict.why}")
        if found.verdict.decision == "allow":
            return
        key = (outside, call.name, str(call.arguments.get("command") or call.arguments.get("path") or ""))
        if key not in self._always and (outside or not self._yes):
            why = f"{found.what}: {found.verdict.why}"
            answer = await ask(Asked("outside", f"{why} {BEYOND_UNDO}", call) if outside else Asked("call", why, call))
            if answer.choice == "absent":
                raise ToolError(f"Not run, since it needs the user's leave and nobody is there. {why}")
            if answer.choice == "no":
                raise ToolError(f"The user refused. {answer.text}".rstrip())
            if answer.choice == "always":
                self._always.add(key)
        if call.name in FILE_TOOLS and "path" in call.arguments:
            workspace.give_leave(str(call.arguments["path"]), writing=FILE_TOOLS[call.name])

    async def confirm(self, call: Call, ask: Ask, why: str) -> None:
        """For an admitted call that a hook has doubts about. Raises ToolError if it may not run."""
        if not self._yes and not (answer := await ask(Asked("call", why, call))).agrees:
            raise ToolError(f"Not run, since the user did not agree. {answer.text or why}")

    def moved_to(self, workspace: Workspace) -> "Guard":
        """With a sandbox of its own, and what the user has allowed for good."""
        other = copy.copy(self)
        other.sandbox = Sandbox(workspace, os.environ)
        return other

    def masked(self, text: str) -> str:
        return self.sandbox.workspace.masks.masked(text)

    def close(self) -> None:
        """End whatever the run has left running."""
        self.sandbox.close()
