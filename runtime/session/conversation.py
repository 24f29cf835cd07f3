"""A conversation in one folder: it holds the model, the sandbox and the turns so far, and takes the next turn.

Each turn is a session of its own, with its own budget, checkpoints and undo. The model and the sandbox outlast it.
"""

import asyncio
import contextlib
import difflib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from inhouse.agent.context import earlier_turns
from inhouse.agent.context.earlier_turns import Log
from inhouse.agent.context.view import EarlierTurns
from inhouse.agent.events import Answered, Asked, AttemptStarted, Event, Finished, Instructed, Recalled, RunStarted
from inhouse.agent.extensions import slash
from inhouse.agent.loop import run_task
from inhouse.agent.model import Actor
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.secrets import masked_log
from inhouse.agent.secrets.masks import MASK
from inhouse.agent.text.clipping import latest
from inhouse.agent.tools.definition import ToolDefinition
from inhouse.agent.tools.search import source_files
from inhouse.agent.tools.searching.ripgrep import added_source_files
from inhouse.agent.user import QueuedMessage
from inhouse.agent.verification.found import CheckHistory
from inhouse.hardware import programs
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import probe
from inhouse.hardware.scratch import remove
from inhouse.runtime.config import sandbox, saved_rules
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import origin_of, project_at, project_to_trust, with_rules, workspace_here
from inhouse.runtime.config.settings import LOCKED, RUN_LIMITS, Settings, locked
from inhouse.runtime.config.trust import is_trusted
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.daemon.shared_pool import SharedPool
from inhouse.runtime.mcp_client.servers import Servers
from inhouse.runtime.provisioning import backends
from inhouse.runtime.provisioning.backends import Backend
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.runtime.session import added_folders, ancestry, attached_images, history, retention, session, typed_secrets
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.building import RunBuilder, task_spec
from inhouse.runtime.session.extensions import ExtensionLoader
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.jobs import Jobs
from inhouse.runtime.session.knowledge import Knowledge
from inhouse.runtime.session.roles import Roles, actor_of
from inhouse.runtime.session.session import Session
from inhouse.serving.chat import Image, Usage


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
        frontend: Frontend,
        *,
        yes: bool = False,
        tools: Sequence[ToolDefinition] = (),
        servers: Mapping[str, Any] = {},
        follows: SessionRecord | None = None,
        conversation: str = "",
        may_download: bool = False,
        shared_pool: SharedPool | None = None,
        by_model: bool = False,
        added: Sequence[Path] = (),
    ) -> None:
        """Fetch what is missing, blocking so that Ctrl-C can stop it. The engine starts with the first turn.

        `may_download` says that the user is at a terminal, to see and confirm it. Otherwise what is missing is refused.
        Such a user may also name an image that is outside the workspace.
        `by_model` says that another agent writes the tasks, and not the user.
        `added` are more folders to work in, as `added_folders` gives them.
        """
        self.folder = folder.resolve()
        self.paths = paths
        self.settings = settings
        self.last = follows
        self._left: Sequence[SessionRecord] = ()
        self._frontend = frontend
        self._yes = yes
        self._tools = tools
        self._is_at_terminal = may_download
        self._by_model = by_model
        self._given_folders = added
        self.added = tuple(added)
        """The folders that the next turn works in, besides `folder`."""
        self.jobs = Jobs(frontend.progress.note)
        self.name = conversation
        """The conversation that the next turn belongs to. If this is empty, it is that of `last`, or a new one."""
        host = host_for_planning(probe(), paths, settings, shared_pool.pool.status() if shared_pool else None)
        provisioner = Provisioner(paths, settings, host, frontend.progress, may_download=may_download)
        self._roles = Roles(provisioner, shared_pool)
        self._extensions = ExtensionLoader(self.folder, paths, settings, frontend.progress.note)
        self._open: Callable[[], backends.Opener]
        if settings.endpoint is not None:  # Each turn tries it afresh, until it answers.
            self._open = partial(backends.remote, settings.endpoint, settings, frontend.progress)
            first_run = False
        else:
            choice = provisioner.choose(settings.model)
            first_run = provisioner.announce(choice, ask=not (yes or settings.model))
            local = backends.local(choice, provisioner, settings.slots or 1, self._roles.pool)
            self._open = lambda: local
            self.settings = settings.model_copy(update={"model": settings.model or choice.name})  # For a resume.
        self._roles.fetch()
        self._knowledge = Knowledge(provisioner, self.folder, may_fetch=first_run, by_model=by_model)
        self._stack = contextlib.AsyncExitStack()
        self._servers = Servers(paths, self.folder, frontend.progress.note, servers)
        self.backend: Backend | None = None
        self.guard: Guard | None = None
        self._has_switched = False
        """Whether `guard` is another conversation's. It stays open until a turn, since MCP servers use its network."""
        self.masks = typed_secrets.first_masks()
        self._check_history = CheckHistory()
        self._compacts_next = False
        self._reported_damage = set[str]()

    async def say(self, task: str, check: str | None = None, **changed: object) -> Finished:
        """Take the next turn, or raise FolderBusy. If it is cancelled, its log is whole and another can follow.

        `changed` are settings for this turn alone. Those that need no new engine can be: `plan` and `think`.
        """
        require(task, check, self.folder, self.paths)
        # An organisation's locks hold, but a turn may always have its plan approved first.
        kept = {name: value for name, value in changed.items() if name not in locked() or (name == "plan" and value)}
        settings = self.settings.model_copy(update=kept)
        note = self._frontend.progress.note
        self.added = added_folders.still_there(self.added, note)
        with session.new(self.folder, self.paths, settings, note, wait=False, added=self.added) as turn:
            return await self.carry_out(task, check, turn, keeps_jobs=True)

    async def carry_out(self, task: str, check: str | None, turn: Session, *, keeps_jobs: bool = False) -> Finished:
        """Begin the turn's session, or go on with it. `keeps_jobs` lets its background jobs outlast it."""
        turn.settings = turn.settings.model_copy(update={"model": self.settings.model})
        in_use = self.last.start.session if self.last else turn.name
        await asyncio.to_thread(retention.apply, self.paths, self.settings.retention_days, turn.tell, in_use)
        try:
            with self._knowledge.stack:
                return await self._run(task, check, turn, keeps_jobs)
        finally:
            if turn.start:
                self.last = SessionRecord(turn.log, turn.start)
                self._left = ()
                self.jobs.outlast(turn)
                if earlier_turns.asked_a_model(turn.events):
                    self._compacts_next = False
            else:  # No log would lead to the task's images.
                remove(self.paths.sessions / turn.name)

    async def commands(self, beginning: str = "") -> list[slash.Command]:
        """Return the skills and the servers' prompts. Only servers whose prompts may have that `beginning` start."""
        return [*self.skills(), *await self.prompts(beginning)]

    def skills(self) -> list[slash.Command]:
        return self._extensions.commands()

    async def prompts(self, beginning: str = "") -> list[slash.Command]:
        return await self._servers.commands(beginning)

    async def expand(self, line: str) -> str:
        """Return the task that "/name arguments" stands for. Any other line but a typo stands for itself."""
        name, arguments = slash.split(line)
        commands = await self.commands(name) if name else ()
        for command in commands:
            if command.name == name:
                return await command.expand(arguments)
        if near := difflib.get_close_matches(name, [command.name for command in commands], n=1, cutoff=0.75):
            raise UsageProblem(f"There is no command /{name}.", f"Did you mean /{near[0]}?")
        return line

    def turns(self) -> list[SessionRecord]:
        """Return the turns that the next one follows, the oldest first."""
        return history.leading_to(self.paths, self.last) if self.last else []

    def branch(self) -> Branch:
        """Return where the conversation stands."""
        return Branch(self.name, self.turns(), self._left)

    def go_on_from(self, turn: SessionRecord | None) -> None:
        """Have the next turn follow this one, which is the last of its conversation, or begin a new conversation.

        What the user has allowed or typed as a secret, and the sandbox's scratch files, do not come along.
        """
        self.jobs.end()
        self._has_switched = True
        self.masks = typed_secrets.first_masks()
        self._compacts_next = False
        self.go_on_in(Branch("", [turn] if turn else []))
        note = self._frontend.progress.note
        given = added_folders.still_there(self._given_folders, note)
        self.added = added_folders.with_more(turn.added if turn else (), given, self.folder, self.paths, note)

    def add_folder(self, name: str) -> str:
        """Carry out /add-dir with what was typed after it, and return what to tell the user."""
        notes = list[str]()
        names = added_folders.typed_names(name)
        added = added_folders.with_more(self.added, names, self.folder, self.paths, notes.append)
        if added != self.added and self.jobs.any_running:
            cause = "A folder is added by starting the sandbox afresh, which would end the background jobs."
            raise UsageProblem(cause, "First type: /jobs stop all")
        self.added = added
        return "\n".join([*notes, f"The agent works in {', '.join(map(str, (self.folder, *added)))}"])

    def go_on_in(self, branch: Branch) -> None:
        """Have the next turn belong to a branch, such as a fork. The present conversation stays as it is."""
        for name in {turn.conversation for turn in branch.left}:
            typed_secrets.load(self.paths, name, self.masks)  # The message that the user goes on with may have masks.
        self.last = branch.last
        self.name = branch.name
        self._left = branch.left

    @property
    def context(self) -> int | None:
        """How many tokens the model's context holds, once the model is loaded."""
        return self.backend.model.context if self.backend else None

    @contextlib.asynccontextmanager
    async def actor(self) -> AsyncIterator[Actor]:
        """Hold the model for a request that is no part of a turn."""
        backend = await self._opened_backend()
        async with backend.held():
            yield actor_of(backend, self.settings)

    def compact(self) -> None:
        """Have the next turn begin with a compaction."""
        self._compacts_next = True

    async def aclose(self) -> None:
        async with self._stack:
            self.jobs.end()
            await self._servers.aclose()

    async def _run(self, task: str, check: str | None, turn: Session, keeps_jobs: bool) -> Finished:
        watch = self._frontend.watch
        start = self._first_event(task, check, turn)
        if not turn.start:
            start = replace(start, images=await asyncio.to_thread(self._keep_images, task, turn))
        conversation = start.conversation or start.session
        origins = self._origins(start)
        for name in (*origins, conversation):
            typed_secrets.load(self.paths, name, self.masks)
        logs = self._earlier_logs(start)
        turn.events[:] = self._masked([*logs, turn.events])[-1]
        if lost := MASK.search(self.masks.restored(check or "")):
            raise UsageProblem(f"The check has {lost[0]}, whose secret is not known here.", "Give the check in full.")
        start = self._accepted(start)  # From here on, the secrets that the user typed are masks.
        # With nothing else to do, a small model would look for something to change.
        if self._knowledge.open(turn.name, start.task) and not check:
            end = Finished("done", "", "Remembered.", "unchecked", (), 0, Usage(), 0)
            self.jobs.record_writes(holds_folder=True)
            with turn.running(start, with_rules(turn.workspace(), self.paths), (), watch) as (_, record):
                record(end)
            return end
        expanded = start.expanded or await self.expand(start.task)
        is_command = expanded != start.task
        backend = await self._opened_backend()
        role_actors = await self._roles.actors(self._stack)
        actor = actor_of(backend, turn.settings)
        async with backend.held():
            guard = self._guard_for(turn)  # Only now is there an engine's socket to hide.
            start = self._accepted(start)  # The sandbox has now learnt the values in denied files.
            task = self.masks.masked(expanded)
            start = replace(start, expanded=task if is_command else "")
            tools = [*await self._servers.tools(guard.sandbox), *self._tools]
            files = await source_files(guard.sandbox)
            sources = files | await added_source_files(guard.sandbox)
            earlier = earlier_turns.derive(self._masked(logs), turn.start or start)
            if actor.profile.earlier_turns_in_brief and not _has_inherited(turn.events):
                earlier = EarlierTurns(recap=earlier.recap)
                start = replace(start, recap=latest(earlier.recap, actor.recap_characters))
            ask = partial(self._ask, conversation)
            builder = RunBuilder(
                self.settings,
                self._knowledge,
                self._extensions,
                actor,
                role_actors,
                guard,
                ask,
                partial(self._next_message, conversation, turn),
                tools,
                self._check_history,
            )
            trusts = is_trusted(self.paths, project_to_trust(self.folder))
            spec, instruction_files = await builder.build(
                replace(task_spec(task, start.check, turn.settings, is_trusted=trusts), images=start.images),
                turn,
                typed=start.task,
                files=files,
                earlier=earlier,
                compacts_first=self._compacts_next,
                earlier_sessions=self._earlier_sessions(start, origins),
            )
            start = replace(start, model=backend.name, constrained=backend.model.constrained)
            start = replace(start, roles=dict(self._roles.models), sandbox=guard.sandbox.tier.name, yes=self._yes)
            typed_secrets.save(self.paths, conversation, self.masks)
            self.jobs.record_writes(holds_folder=True)
            # Nothing is awaited between the log's first event and the loop, which always writes its last.
            with turn.running(start, guard.sandbox.workspace, sources, watch) as (changes, record):
                if spec.briefing.recalled:
                    record(Recalled(spec.briefing.recalled))
                if instruction_files and not earlier.messages:
                    record(Instructed(instruction_files))
                end = await run_task(replace(spec, keeps_jobs=keeps_jobs), changes, record, turn.events)
        if not earlier_turns.is_blocked(turn.events):
            self._knowledge.learn(turn.events)
        return end

    async def _opened_backend(self) -> Backend:
        if not self.backend:
            self.backend = await self._stack.enter_async_context(self._open())
        return self.backend

    def _first_event(self, task: str, check: str | None, turn: Session) -> RunStarted:
        """Return the first event of a new turn. One that is resumed keeps its place in the conversation."""
        time = datetime.now().astimezone().isoformat(timespec="seconds")
        if turn.start:
            return replace(turn.start, time=time, task=task, check=check)
        start = RunStarted(turn.name, time, str(turn.root), task, check, "", False, conversation=self.name, parent="")
        start = replace(start, left=tuple(each.start.session for each in self._left))
        return ancestry.following(self.paths, self.last, start, self._left) if self.last else start

    def _keep_images(self, message: str, turn: Session) -> tuple[Image, ...]:
        """Store the images that a message names, and return them. Another agent's message gets none."""
        if self._by_model or not attached_images.named_in(message):
            return ()
        workspace = workspace_here(self.paths, self.folder, turn.added)
        found, missing = attached_images.gather(message, workspace, turn.images, anywhere=self._is_at_terminal)
        for name in missing:
            turn.tell(f"There is no file {name}, so the model gets only that name.")
        for image, data in found:
            turn.images.keep(image, data)
        return tuple(image for image, _ in found)

    def _earlier_logs(self, start: RunStarted) -> list[Log]:
        """Read the logs that a turn's view rests on. A turn of 0.1.0 has all that it needs in its own."""
        if not start.parent:
            return []
        return earlier_turns.needed(ancestry.logs_before(self.paths, start, self._report_damage))

    def _origins(self, start: RunStarted) -> list[str]:
        """Return the conversations that a fork descends from."""
        origin = history.named(self.paths, start.forked_from) if start.forked_from else None
        return [each.conversation for each in history.fork_points(self.paths, origin)] if origin else []

    def _earlier_sessions(self, start: RunStarted, origins: Sequence[str]) -> set[str]:
        """Return the sessions that memory is not to tell of: the conversation's own, and those that a fork has left."""
        conversations = [start.conversation, *origins] if start.parent else []
        return {name for conversation in conversations for name in history.turn_ids(self.paths, conversation)}

    def _report_damage(self, text: str) -> None:
        if text not in self._reported_damage:
            self._reported_damage.add(text)
            self._frontend.progress.note(text)

    def _accepted(self, start: RunStarted) -> RunStarted:
        """Mask the secrets in the task and the check."""
        task = self.masks.accept(start.task)
        check = self.masks.accept(start.check) if start.check else start.check
        return replace(start, task=task, check=check)

    def _masked(self, logs: Sequence[Log]) -> Sequence[Log]:
        """Mask logs if their conversation has typed secrets in clear. Any others stay as the engine has cached them."""
        events = [event for each in logs for event in each]
        oldest = events[0] if events else None
        if isinstance(oldest, RunStarted) and oldest.parent is None and oldest.conversation:
            # A turn of 0.1.0 has copies of what was typed in those before it.
            events += [turn.start for turn in history.turns(self.paths, oldest.conversation)]
        if masked_log.learn_typed(events, self.masks):
            return [masked_log.masked_log(each, self.masks) for each in logs]
        return logs

    async def _ask(self, conversation: str, asked: Asked) -> Answered:
        if self._yes and asked.kind == "plan":
            return Answered("yes")
        if asked.kind == "limit" and RUN_LIMITS & locked().keys():  # Going on would renew every budget.
            self._frontend.progress.note(f"{LOCKED} limits a run, so this one cannot go on.")
            return Answered("absent")
        answer = await self._frontend.ask(asked)
        answer = replace(answer, text=self.masks.accept(answer.text))
        typed_secrets.save(self.paths, conversation, self.masks)
        if answer.choice in ("prefix", "save") and not asked.prefixes:
            return replace(answer, choice="yes")
        if answer.choice == "save" and not self._save_rule(asked):
            return replace(answer, choice="prefix")
        return answer

    def _save_rule(self, asked: Asked) -> bool:
        """Save a question's prefixes as a rule, tell the user where, and return whether that worked."""
        assert self.guard
        project = project_at(origin_of(self.guard.sandbox.workspace))
        try:
            file = saved_rules.add(self.paths, project, asked.prefixes, outside=asked.kind == "outside")
        except Problem as problem:
            self._frontend.progress.note(f"The rule was not saved. {problem}")
            return False
        self._frontend.progress.note(f"The rule is in {file}")
        return True

    async def _next_message(self, conversation: str, turn: Session) -> QueuedMessage | None:
        """Return the oldest message that waits, treated as a task is: masked, remembered from, and expanded."""
        queue = self._frontend.queue
        for number, typed in queue.waiting.items():
            text = self.masks.accept(typed)
            typed_secrets.save(self.paths, conversation, self.masks)
            self._knowledge.remember_from(text)
            try:
                text = self.masks.masked(await self.expand(text))
            except Problem as problem:  # A mistyped command must not end the run.
                self._frontend.progress.note(f"{problem.cause} The model gets the message as it was typed.")
            images: tuple[Image, ...] = ()
            try:
                images = await asyncio.to_thread(self._keep_images, typed, turn)
            except Problem as problem:
                self._frontend.progress.note(f"{problem.cause} The model gets the message without its images.")
                text += f"\n[Its images are left out. {self.masks.masked(problem.cause)}]"
            return QueuedMessage(text, partial(queue.remove, number), images)
        return None

    def _guard_for(self, turn: Session) -> Guard:
        """Return the conversation's guard and sandbox, which the first turn makes. Other folders need a new sandbox."""
        workspace = replace(turn.workspace(), masks=self.masks)
        if self.guard and self._has_switched:
            self.guard.close()
            self.guard = None
        self._has_switched = False
        if not self.guard:
            self.guard = sandbox.guard_for(workspace, self.paths, turn.tell, *self._extensions.grants(), yes=self._yes)
            self._stack.callback(self.guard.close)
        elif self.guard.sandbox.workspace.added != workspace.added:
            self.jobs.end(holds_folder=True)
            ruled = with_rules(workspace, self.paths, *self._extensions.grants())
            with contextlib.closing(self.guard.sandbox):
                self.guard.sandbox = sandbox.sandbox_for(ruled, self.paths, turn.tell)
        self.jobs.sandbox = self.guard.sandbox
        return self.guard


def _has_inherited(events: Sequence[Event]) -> bool:
    """Say whether a turn has begun on the messages of earlier ones. It then needs them, whichever model resumes it."""
    return any(isinstance(event, AttemptStarted) and event.inherited for event in events)
