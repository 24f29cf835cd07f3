import asyncio
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from inhouse.agent.events import Answered, Noticed, StepStarted
from inhouse.agent.extensions.hooks.lifecycle import LifecycleHooks
from inhouse.agent.extensions.hooks.runner import Hooks
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.task import FoundChecks, Limits, TaskSpec
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.verification.found import CheckHistory
from inhouse.agent.verification.verifier import Verifier
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.files import Workspace
from inhouse.models.profile import CAPABLE
from tests.scripted import PATIENCE


@dataclass
class Turn:
    """A verifier in a real sandbox, where the test plays the model."""

    root: Path
    changes: Changes
    verifier: Verifier = field(init=False)
    events: list = field(default_factory=list)
    asked: list = field(default_factory=list)

    def do(self, command):
        with self.changes.step("call"):
            subprocess.run(["bash", "-ec", command], cwd=self.root, check=True)
        self.verifier.forget_result()
        return self

    def is_done(self):
        ending = asyncio.run(self.verifier.verify(lambda failure: failure.output, "Done."))
        return ending is not None and ending.outcome == "done"

    @property
    def told(self):
        return "\n".join(event.text for event in self.events if isinstance(event, Noticed))

    @property
    def summary(self):
        return self.verifier.verdict.summary

    @property
    def runs_in_workspace(self):
        return sum(isinstance(event, StepStarted) and event.kind == "check" for event in self.events)


@pytest.fixture
def turn(root, begin, monkeypatch):
    """Lays out files and begins a turn. All of a test's turns are one conversation."""
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(sys.executable).parent}")
    history = CheckHistory()
    made = []

    def turn(files, task, check=None, *, user="absent", reading=None, budget=PATIENCE, too_slow=(), trusted=False):
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        guard = Guard(Sandbox(Workspace(root), os.environ))
        history.too_slow.update(too_slow)
        events = []
        new = Turn(root, Changes(begin(guard.sandbox.workspace).checkpoints, events.append), events)

        async def ask(asked):
            new.asked.append(asked)
            return Answered(user)

        async def ask_aside(question, schema):
            return reading and {name: name in reading for name in schema["properties"]}

        safeguards = Safeguards(guard, new.changes, ask)
        safeguards.attach()
        context = ToolContext(guard, PATIENCE, 10_000, ask=ask)
        hooks = LifecycleHooks(Hooks(), context, new.changes, events, events.append, "", True)
        spec = TaskSpec(task, check, PATIENCE, Limits(1, 1, 1, 1), found_checks=FoundChecks(budget, trusted))
        new.verifier = Verifier(spec, CAPABLE, context, safeguards, hooks, history, ask_aside, events, events.append)
        made.extend([new.verifier.remove_copy, guard.close])
        return new

    yield turn
    for close in made:
        close()
