"""A conversation in one folder: the model, the sandbox, memory and the log, wired to the loop.

Each turn is a session of its own, with its own budget, checkpoints and undo. The model and the sandbox outlast it.
"""

import asyncio
import contextlib
import difflib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from inhouse.agent.context import recap
from inhouse.agent.events import Answered, Asked, Event, Finished, Instructed, Recalled, RunStarted
from inhouse.agent.extensions import slash
from inhouse.agent.loop import Loop
from inhouse.agent.model import Actor
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.run.limits import Limits
from inhouse.agent.secrets import masked_log
from inhouse.agent.secrets.masks import MASK, Masks
from inhouse.agent.task import TaskSpec
from inhouse.agent.tools import deferred
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import Plugin
from inhouse.agent.tools.outputs import Outputs
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware import programs
from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.host import probe
from inhouse.runtime.config import sandbox
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import with_rules
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.daemon.shared_pool import SharedPool
from inhouse.runtime.mcp_client.servers import Servers
from inhouse.runtime.provisioning import backends
from inhouse.runtime.provisioning.backends import Backend
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.runtime.session import history, session, typed_secrets
from inhouse.runtime.session.extensions import Extending
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.knowledge import Knowledge
from inhouse.runtime.session.roles import Roles, actor_of
from inhouse.runtime.session.session import Session
from inhouse.serving.chat import Usage

RECAP_CHARACTERS = 8000


def require(task: str, check: str | None, folder: Path, paths: Paths) -> None:
    """Refuse what could not work, before anything is fetched."""
    if not task.strip():
        raise UsageProblem("The task is empty.", 'Say what to do, as in: inhouse run "Fix the failing test"')
    if check is not None and not check.strip():
        raise UsageProblem("The check is empty, so it could never fail.", "Give --check a command, or leave it out.")
    sandbox.require(folder, paths)
    programs.require("rg", purpose="Searching")


class Conversation:
    def __init__(
        self,
        folder: Path,
        paths: Paths,
        settings: Settings,
        viewer: Frontend,
        *,
        yes: bool = False,
        plugins: Sequence[Plugin] = (),
        servers: Mapping[str, Any] = {},
        follows: SessionRecord | None = None,
        conversation: str = "",
        may_download: bool = False,
        lent: SharedPool | None = None,
        by_model: bool = False,
    ) -> None:
        """Blocks while it fetches what is missing, where Ctrl-C can stop it. The engine starts with the first turn.

        `may_download` says that the user is at a terminal, to see and confirm it. Otherwise what is missing is refused.
        `by_model` says that another agent writes the tasks, and not the user.
        """
        self.folder, self.paths, self.settings, self.last = folder.resolve(), paths, settings, follows
        self._viewer, self._yes, self._plugins, self._conversation = viewer, yes, plugins, conversation
        host = host_for_planning(probe(), paths, settings, lent.pool.status() if lent else None)
        supplies = Provisioner(paths, settings, host, viewer.progress, may_download=may_download)
        self._roles = Roles(supplies, lent)
        self._extending = Extending(self.folder, paths, settings, viewer.progress.note)
        self._open: Callable[[], backends.Opener]
        if settings.endpoint is not None:  # Each turn tries it afresh, until it answers.
            self._open, first_run = partial(backends.remote, settings.endpoint, settings, viewer.progress), False
        else:
            choice = supplies.choose(settings.model)
            first_run = supplies.announce(choice, ask=not (yes or settings.model))
            local = backends.local(choice, supplies, settings.slots or 1, self._roles.pool)
            self._open = lambda: local
            self.settings = settings.model_copy(update={"model": settings.model or choice.name})  # For a resume.
        self._roles.fetch()
        self._knowledge = Knowledge(supplies, self.folder, may_fetch=first_run, by_model=by_model)
        self._stack = contextlib.AsyncExitStack()
        self._servers = Servers(paths, self.folder, viewer.progress.note, servers)
        self.backend: Backend | None = None
        self.guard: Guard | None = None
        self.masks = Masks()
        self.masks.learn_variables(os.environ)
        self._in_brief = False
        self._turns: list[SessionRecord] = []
        """Up to the last one that was taken here. To find them again takes a look at every session."""

    async def say(self, task: str, check: str | None = None, *, plan: bool | None = None) -> Finished:
        """The next turn. If it is cancelled, its log is whole and the conversation can go on. Raises FolderBusy."""
        require(task, check, self.folder, self.paths)
        settings = self.settings if plan is None else self.settings.model_copy(update={"plan": plan})
        with session.new(self.folder, self.paths, settings, self._viewer.progress.note, wait=False) as turn:
            return await self.carry_out(task, check, turn)

    async def carry_out(self, task: str, check: str | None, turn: Session) -> Finished:
        """Begin the sitting's session, or go on with it."""
        turn.settings = turn.settings.model_copy(update={"model": self.settings.model})
        before = [] if turn.events else self._earlier()
        try:
            with self._knowledge.stack:
                return await self._run(task, check, turn, before)
        finally:
            if turn.events and isinstance(start := turn.events[0], RunStarted):
                self.last = SessionRecord(turn.log, start)
                self._turns = [*before, self.last]
                self._in_brief &= not recap.asked_a_model(turn.events)

    async def commands(self, beginning: str = "") -> list[slash.Command]:
        """It may start MCP servers. With the `beginning` of a name, those that cannot have it are spared."""
        return [*self.skills(), *await self.prompts(beginning)]

    def skills(self) -> list[slash.Command]:
        return self._extending.commands()

    async def prompts(self, beginning: str = "") -> list[slash.Command]:
        return await self._servers.commands(beginning)

    async def expand(self, line: str) -> str:
        """The task that "/name arguments" stands for. Any other line, unless it is a slip, stands for itself."""
        name, arguments = slash.split(line)
        commands = await self.commands(name) if name else ()
        for command in commands:
            if command.name == name:
                return await command.expand(arguments)
        if near := difflib.get_close_matches(name, [command.name for command in commands], n=1, cutoff=0.75):
            raise UsageProblem(f"There is no command /{name}.", f"Did you mean /{near[0]}?")
        return line

    def compact(self) -> None:
        """The next turn is told of the earlier ones in brief."""
        self._in_brief = True

    async def aclose(self) -> None:
        async with self._stack:
            await self._servers.aclose()

    def _earlier(self) -> list[SessionRecord]:
        if self._turns[-1:] == [self.last]:
            return [turn for turn in self._turns if turn.file.exists()]
        return history.leading_to(self.paths, self.last) if self.last else []

    async def _run(self, task: str, check: str | None, turn: Session, before: Sequence[SessionRecord]) -> Finished:
        watch = self._viewer.watch
        start = self._start(task, check, turn, before)
        conversation = start.conversation or start.session
        # With nothing else to do, a small model would look for something to change.
        if self._knowledge.open(turn.name, start.task) and not check:
            end = Finished("done", "", "Remembered.", "unchecked", (), 0, Usage(), 0)
            with turn.running(start, with_rules(turn.workspace(), self.paths), (), watch) as (_, record):
                record(end)
            return end
        task = await self.expand(start.task)
        backend = self.backend = self.backend or await self._stack.enter_async_context(self._open())
        main, cast = actor_of(backend, turn.settings), await self._roles.actors(self._stack)
        async with backend.held():
            workspace = replace(turn.workspace(), masks=self.masks)  # Only now is there an engine's socket to hide.
            bench = self._bench(turn, workspace, main, conversation)
            start = self._accepted(start)  # The sandbox has now learnt the values in denied files.
            job = self._job(self.masks.masked(task), start.check, turn.settings, main)
            served = {plugin.tool.name: plugin for plugin in await self._servers.plugins(bench.sandbox)}
            bench = replace(bench, plugins=served | dict(bench.plugins))
            files = await source_files(bench.sandbox)
            told = {record.start.session for record in before}
            job, bench = await asyncio.to_thread(self._knowledge.equip, job, bench, files, told)
            job, bench, kit, given = self._extending.equip(job, start.task, bench, turn, main, cast)
            job, bench = deferred.offer(job, bench, self.settings.tool_tokens, constrained=backend.model.constrained)
            job = self._following(job, before)
            start = replace(start, model=backend.name, constrained=backend.model.constrained)
            typed_secrets.save(self.paths, conversation, self.masks)
            # Nothing is awaited between the log's first event and the loop, which always writes its last.
            with turn.running(start, bench.workspace, files, watch) as (changes, record):
                if job.recalled:
                    record(Recalled(job.recalled))
                if given and not job.earlier:
                    record(Instructed(given))
                end = await Loop(job, backend.model, bench, changes, record, turn.events, kit).run()
        if not recap.is_blocked(turn.events):
            self._knowledge.learn(turn.events)
        return end

    def _start(self, task: str, check: str | None, turn: Session, before: Sequence[SessionRecord]) -> RunStarted:
        """Return the turn's first event. What the user typed enters here, and from here on its secrets are masks."""
        conversation = before[-1].conversation if before else self._conversation
        if turn.events and isinstance(first := turn.events[0], RunStarted):
            conversation = first.conversation
        typed_secrets.load(self.paths, conversation or turn.name, self.masks)
        turn.events[:] = self._masked(turn.events, before)
        time = datetime.now().astimezone().isoformat(timespec="seconds")
        start = RunStarted(turn.name, time, str(turn.root), task, check, "", False, conversation=conversation)
        if before:  # Turns are put in order by this, even if the clock has been set back.
            start = replace(start, at=max(start.at, round(before[-1].began + 0.001, 3)))
        if before and (events := history.with_undos(before)):
            start = replace(start, recap=recap.brief(self._masked(events, before), RECAP_CHARACTERS))
        if lost := MASK.search(self.masks.restored(check or "")):
            raise UsageProblem(f"The check has {lost[0]}, whose secret is not known here.", "Give the check in full.")
        return self._accepted(start)

    def _accepted(self, start: RunStarted) -> RunStarted:
        return replace(start, task=self.masks.accept(start.task), check=start.check and self.masks.accept(start.check))

    def _masked(self, events: Sequence[Event], before: Sequence[SessionRecord]) -> Sequence[Event]:
        """Mask a log if its conversation has typed secrets in clear. Any other stays as the engine has cached it."""
        if masked_log.learn_typed([*(record.start for record in before), *events], self.masks):
            return masked_log.masked_log(events, self.masks)
        return events

    async def _ask(self, conversation: str, asked: Asked) -> Answered:
        if self._yes and asked.kind == "plan":
            return Answered("yes")
        answer = await self._viewer.ask(asked)
        answer = replace(answer, text=self.masks.accept(answer.text))
        typed_secrets.save(self.paths, conversation, self.masks)
        return answer

    def _job(self, task: str, check: str | None, settings: Settings, main: Actor) -> TaskSpec:
        limits = Limits(settings.max_steps, settings.max_calls, settings.max_tokens, settings.max_seconds)
        return TaskSpec(task, check, settings.check_timeout, limits, main.profile, plans=settings.plan)

    def _bench(self, turn: Session, workspace: Workspace, main: Actor, conversation: str) -> ToolContext:
        if not self.guard:
            self.guard = sandbox.guard_for(workspace, self.paths, turn.tell, *self._extending.grants(), yes=self._yes)
            self._stack.callback(self.guard.close)
        return ToolContext(
            self.guard,
            self.settings.command_timeout,
            main.result_characters,
            ask=partial(self._ask, conversation),
            outputs=Outputs(self.paths.sessions / turn.name),
            plugins={plugin.tool.name: plugin for plugin in self._plugins},
        )

    def _following(self, job: TaskSpec, before: Sequence[SessionRecord]) -> TaskSpec:
        """A model that needs aids does best with one thing at a time, and so gets the earlier turns only in brief."""
        if self._in_brief or job.profile.aids:
            return job
        counts = range(len(before), 0, -1)
        if not (asked := next((count for count in counts if recap.asked_a_model(before[count - 1].events())), 0)):
            return job
        assert self.backend
        logs = [history.with_undos(before[:asked]), *(record.events() for record in before[asked:])]
        if earlier := recap.whole([self._masked(log, before) for log in logs], self.backend.model.context):
            return replace(job, earlier=earlier, map="")
        self._viewer.progress.note("The context is filling up, so earlier turns go on as a summary.")
        return job
