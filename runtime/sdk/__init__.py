"""inhouse from Python. The names in `__all__` keep working in later releases. See docs/extending.md."""

import asyncio
import contextlib
import functools
import inspect
import logging
import os
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from typing import Any, Self, get_args

from anyio.from_thread import BlockingPortal, start_blocking_portal

from inhouse.agent import events
from inhouse.agent.events import Answered, Asked, Event, Finished
from inhouse.agent.tools import builtin
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models.offline import keep_from_proxy
from inhouse.models.shipped import offer_programs
from inhouse.runtime.config.paths import absolute, locate
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.config.settings import load, require_known
from inhouse.runtime.sdk.function_tool import Picture, definition_of, tool_of
from inhouse.runtime.session import added_folders, attached_images, committing, rewinding, undoing
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.committing import CommitDraft
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.feed import Feed, Question
from inhouse.runtime.session.hosting import Status
from inhouse.runtime.session.jobs import JobInfo, Jobs
from inhouse.runtime.session.undoing import OnConflict, Undone
from inhouse.serving.chat import Delta

__all__ = ["Agent", "CommitDraft", "Delta", "JobInfo", "Picture", "Problem", "Undone", "events"]

Verdict = bool | Answered
Images = Iterable[bytes | str | os.PathLike[str]]
"""The content or the path of each image."""
log = logging.getLogger("inhouse")


class Agent:
    """A conversation in `folder`: each task follows on from those before it.

    `add_dirs` are more folders to work in, as with --add-dir.
    `tools` are typed functions that the model may call. They run in your process, outside the sandbox.
    `approve` answers what a person would be asked. `yes` is as --yes, and `settings` are those of settings.toml.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        *,
        add_dirs: Iterable[str | os.PathLike[str]] = (),
        tools: Iterable[Callable[..., object]] = (),
        approve: Callable[[Asked], Verdict | Awaitable[Verdict]] | None = None,
        yes: bool = False,
        **settings: Any,
    ) -> None:
        for name in settings:
            require_known(name)
        keep_from_proxy()
        offer_programs()
        self._folder = absolute(folder).resolve()
        self._approve = approve
        self._yes = yes
        self._paths = locate()
        if isinstance(add_dirs, str | os.PathLike):
            add_dirs = [add_dirs]
        self._added = added_folders.with_more((), map(absolute, add_dirs), self._folder, self._paths, log.info)
        self._given_settings = settings
        self._settings = load(self._paths.settings, **settings)
        self._tools = [(tool_of(function), function) for function in tools]
        names = [*builtin.TOOLS, *(tool.name for tool, _ in self._tools)]
        for name in {name for name in names if names.count(name) > 1}:
            raise UsageProblem(f"There is a tool named {name} already.", "Rename your function.")
        self._branch = Branch()
        self._feed: Feed | None = None
        self._portal: BlockingPortal | None = None
        self._blocking = contextlib.ExitStack()
        weakref.finalize(self, self._blocking.close)

    def run(self, task: str, *, check: str | None = None, images: Images = ()) -> Finished:
        """Do a task. It is done only if `check`, a command, passes. Raises Problem if it cannot be tried."""
        return [event for event in self.stream(task, check=check, images=images) if isinstance(event, Finished)][-1]

    def stream(
        self, task: str, *, check: str | None = None, text: bool = False, images: Images = ()
    ) -> Generator[Event | Delta]:
        """Yield the task's events, and with `text` its replies as they are written.

        Closing the stream stops the task.
        """
        portal = self._started_portal()
        feed = portal.call(self._begin, self._with_images(task, images), check)
        try:
            while portal is self._portal and (item := portal.call(feed.pull)):
                if isinstance(item, Question):
                    verdict = self._verdict(item.asked)
                    if inspect.isawaitable(verdict):
                        verdict = portal.call(_awaited, verdict)
                    portal.call(item.answer, _answered(verdict))
                elif isinstance(item, Status):
                    _log(item)
                elif text or not isinstance(item, Delta):
                    yield item
        finally:
            if portal is self._portal:  # A stream can outlive its agent.
                portal.call(feed.drop)

    async def astream(
        self, task: str, *, check: str | None = None, text: bool = False, images: Images = ()
    ) -> AsyncGenerator[Event | Delta]:
        """Do what `stream` does, for asyncio. One agent is used in only one of the two ways."""
        feed = self._begin(await asyncio.to_thread(self._with_images, task, images), check)
        try:
            while item := await feed.pull():
                if isinstance(item, Question):
                    item.answer(_answered(await _awaited(self._verdict(item.asked))))
                elif isinstance(item, Status):
                    _log(item)
                elif text or not isinstance(item, Delta):
                    yield item
        finally:
            await feed.drop()

    def steer(self, message: str, *, images: Images = ()) -> int:
        """Give the running task a message for the model's next step, and return its number. Any thread may call this.

        If it comes too late for the task, it is the next one, in the same stream.
        """
        message = self._with_images(message, images)
        if not (self._feed and self._feed.is_busy):
            raise UsageProblem("This agent has no task to steer.", "Give the message to run or stream.")
        return self._feed.hosted.queue.add(message)

    @property
    def queued(self) -> dict[int, str]:
        """The messages that the model has yet to get, by their numbers."""
        return self._feed.hosted.queue.waiting if self._feed else {}

    def take_back(self, number: int) -> bool:
        """Take a queued message back. Return False if the model has it already."""
        return bool(self._feed and self._feed.hosted.queue.remove(number))

    @property
    def turns(self) -> list[str]:
        """The conversation's tasks so far. The first is turn 1."""
        return [turn.start.task for turn in self._branch.refreshed(self._paths).turns]

    def diff(self, *, whole: bool = False) -> str:
        """Return the latest turn's changes, or those of all turns, as a patch that git apply takes."""
        self._jobs.record_writes()
        found = undoing.asked_diff(self._paths, self._branch.refreshed(self._paths), log.info, "all" if whole else "")
        return os.fsdecode(b"".join(found.lines())) if found else ""

    def undo(self, *, on_conflict: OnConflict = "stop") -> Undone:
        """Take back the changes of the latest turn that has any."""
        return undoing.undo_last(self._paths, self._at_rest().turns, log.info, _as_typed(on_conflict))

    def redo(self, *, on_conflict: OnConflict = "stop") -> Undone:
        """Bring back the turn that was undone last, unless another has begun since."""
        return rewinding.redo_last(self._paths, self._at_rest().turns, log.info, _as_typed(on_conflict))

    def rewind(
        self, turn: int, *, files: bool = True, conversation: bool = True, on_conflict: OnConflict = "stop"
    ) -> Undone:
        """Go back to before a turn, and return what became of the files. After a conflict, nothing has gone back."""
        how = _as_typed(on_conflict) or "stop"
        done = rewinding.rewind(
            self._paths, self._at_rest(), log.info, turn, files=files, conversation=conversation, on_conflict=how
        )
        if done.fork:
            self._branch = done.fork
            if self._feed:
                self._feed.hosted.go_on_in(done.fork)
        return done.undone

    def fork(self) -> "Agent":
        """Return a new agent that goes on from this one's turns, in the same folder. Close it as any other."""
        tools = [function for _, function in self._tools]
        other = Agent(
            self._folder,
            add_dirs=self._added,
            tools=tools,
            approve=self._approve,
            yes=self._yes,
            **self._given_settings,
        )
        other._branch = self._at_rest().fork()
        return other

    def draft_commit(self, message: str = "") -> CommitDraft:
        """Draft the commit of the conversation's changes, with the model's message unless one is given."""
        return self._started_portal().call(self.adraft_commit, message)

    async def adraft_commit(self, message: str = "") -> CommitDraft:
        """Do what `draft_commit` does, for asyncio."""
        return await self._idle_feed().hosted.draft_commit(message)

    def commit(self, draft: CommitDraft, message: str | None = None) -> str:
        """Commit a draft, with its message or another, and return a report. The user's hooks and signing apply."""
        text = draft.message if message is None else message
        return committing.commit(self._paths, self._at_rest(), draft.fingerprint, text)

    @property
    def jobs(self) -> list[JobInfo]:
        """The background jobs that are running. They last until they are stopped, or the agent is closed."""
        return self._jobs.running()

    def open_job(self, number: int, port: int | None = None) -> list[str]:
        """Make a job's port, or all that it listens on, reachable on this machine's loopback. Return the URLs."""
        return self._jobs.open(number, port)

    def stop_job(self, number: int) -> None:
        self._jobs.stop(number)

    def close(self) -> None:
        """End the sandbox and its servers. The daemon keeps the model warm."""
        with self._blocking:
            if portal := self._portal:
                self._portal = None
                portal.call(self.aclose)

    async def aclose(self) -> None:
        if feed := self._feed:
            self._feed = None
            await feed.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _started_portal(self) -> BlockingPortal:
        if self._portal is None:
            self._portal = self._blocking.enter_context(start_blocking_portal())
        return self._portal

    def _with_images(self, message: str, images: Images) -> str:
        """Return the message with a mark for each image. A relative path starts at the agent's folder."""
        marks = []
        for image in [images] if isinstance(images, bytes | str | os.PathLike) else images:
            if isinstance(image, bytes):
                marks.append(attached_images.hold(image))
            else:
                workspace = workspace_here(self._paths, self._folder, self._added)
                marks.append(attached_images.hold_file(os.fspath(image), workspace))
        return f"{message}\n{' '.join(marks)}" if marks else message

    def _begin(self, task: str, check: str | None) -> Feed:
        feed = self._idle_feed()
        feed.begin(task, check)
        return feed

    def _idle_feed(self) -> Feed:
        if not self._feed:
            tools = [definition_of(tool, function, asyncio.get_running_loop()) for tool, function in self._tools]
            # The feed must not refer to the agent, or an agent that is dropped would never be finalised.
            self._feed = Feed(
                functools.partial(
                    Conversation,
                    self._folder,
                    self._paths,
                    self._settings,
                    yes=self._yes,
                    tools=tools,
                    added=self._added,
                )
            )
            self._feed.hosted.go_on_in(self._at_rest())
        self._require_idle()
        return self._feed

    def _at_rest(self) -> Branch:
        """Return where the conversation stands, or raise a Problem if a task is running."""
        self._require_idle()
        self._jobs.record_writes()
        return self._branch.refreshed(self._paths)

    @property
    def _jobs(self) -> Jobs:
        return self._feed.hosted.jobs if self._feed else Jobs(log.info)

    def _require_idle(self) -> None:
        if self._feed and self._feed.is_busy:
            raise UsageProblem(
                "This agent is still at its last task.", "Steer it, read that stream to its end, or close it."
            )

    def _verdict(self, asked: Asked) -> Verdict | Awaitable[Verdict]:
        if not self._approve or asked.kind == "limit":  # A callback that agrees to everything would never let it end.
            return Answered("absent")
        return self._approve(asked)


def _as_typed(on_conflict: str) -> str:
    """Return what is typed after a slash command for this choice."""
    if on_conflict not in get_args(OnConflict):
        raise UsageProblem(f"on_conflict is {on_conflict!r}.", "Give stop, skip or overwrite.")
    return "" if on_conflict == "stop" else on_conflict


async def _awaited(verdict: Verdict | Awaitable[Verdict]) -> Verdict:
    return await verdict if inspect.isawaitable(verdict) else verdict


def _answered(verdict: Verdict) -> Answered:
    """Turn a callback's result into an answer. Only True agrees, so that a reason returned by mistake does not."""
    return verdict if isinstance(verdict, Answered) else Answered("yes" if verdict is True else "no")


def _log(status: Status) -> None:
    if not status.share:
        log.info("%s", status.text)
