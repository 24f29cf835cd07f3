"""Calls that are run as a session runs them, with a sandbox, checkpoints and safeguards, but without a model."""

import asyncio
import os

from inhouse.agent.diagnostics.reporter import DiagnosticsReporter
from inhouse.agent.events import Answered, ToolFinished
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.run.executor import ToolExecutor
from inhouse.agent.task import Limits
from inhouse.agent.tools import builtin
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.search import source_files
from inhouse.agent.tools.searching.ripgrep import added_source_files
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.checkpoints.recorder import Caps, Checkpoints
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.locks import Locks
from inhouse.serving.chat import Call
from tests.scripted import PATIENCE, wait_until

MIB = 2**20
CAPS = Caps(store_bytes=256 * MIB, file_bytes=MIB, ignored_bytes=2 * MIB)
HANDSHAKE = "echo > {0}; until [ ! -e {0} ]; do sleep 0.01; done"


class Acting:
    def __init__(self, sandbox, state, *, answer="absent", yes=False, caps=CAPS):
        self.sandbox, self.root, self.answer = sandbox, sandbox.workspace.root, answer
        self.events, self.asked = [], []
        store = Store(state / "store", Locks(state / "locks"), self.root)
        checkpoints = Checkpoints(sandbox.workspace, store, os.urandom(4).hex(), caps)
        checkpoints.begin(asyncio.run(source_files(sandbox)) | asyncio.run(added_source_files(sandbox)))
        self.changes, guard = Changes(checkpoints, self.events.append), Guard(sandbox, yes=yes)
        self.safeguards = Safeguards(guard, self.changes, self._ask, can_go_outside=True)
        self.safeguards.attach()
        context = ToolContext(guard, PATIENCE, 4000, ask=self._ask, own_steps=lambda: self.changes.steps)
        limits = Limits(999, 999, 999, PATIENCE)
        self._executor = ToolExecutor(
            builtin.TOOLS,
            context,
            self.changes,
            self.safeguards,
            limits,
            self.events,
            self.events.append,
            lambda: None,
            DiagnosticsReporter(guard, self.changes, print),
        )

    def call(self, name, meanwhile=None, **arguments):
        """Gives the call's result. `meanwhile` runs in a thread beside it."""

        async def both():
            await asyncio.gather(self._executor.execute([Call(name, arguments)]), asyncio.to_thread(meanwhile or tuple))

        asyncio.run(both())
        return next(event for event in reversed(self.events) if isinstance(event, ToolFinished))

    def bash(self, command, user=None):
        """`user` is called while the command is running, once that has done all else."""
        if not user:
            return self.call("bash", command=command)

        def meanwhile():
            wait_until((self.root / "waiting").exists)
            user()
            (self.root / "waiting").unlink()

        return self.call("bash", meanwhile, command=f"{command}\n{HANDSHAKE.format('waiting')}")

    def undo(self):
        plan = self.changes.plan([edit for step in self.changes.steps for edit in step.edits], self.changes.git_changes)
        assert self.changes.carry_out("undo", plan) == {}
        return plan

    @property
    def reported(self):
        return [change.path for change in self.changes.report()]

    async def _ask(self, asked):
        self.asked.append(asked)
        return Answered(self.answer)
