"""The protocol's methods. What it calls a session is our conversation, and each prompt is one of our sessions."""

import asyncio
import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, run_agent
from acp import schema as acp

from inhouse.agent.text.clipping import one_line
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.runtime.acp.prompt import task_of
from inhouse.runtime.acp.slash_commands import SlashCommands
from inhouse.runtime.acp.thread import MODES, Thread
from inhouse.runtime.config import sandbox
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.config.settings import load
from inhouse.runtime.session import added_folders, history
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.feed import Feed

TITLE_CHARACTERS = 80
Directories = Sequence[str] | None


class EditorAgent:
    def __init__(self, paths: Paths, flags: Mapping[str, object], *, check: str | None, yes: bool) -> None:
        self._paths = paths
        self._flags = flags
        self._check = check
        self._yes = yes
        self._threads: dict[str, Thread] = {}
        self._greetings: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        """Serve on standard input and output, until the editor closes them."""
        try:
            # The package refuses the methods that are not here. Forking is a draft of the protocol.
            await run_agent(cast(Agent, self), use_unstable_protocol=True)
        finally:
            await asyncio.gather(*(thread.feed.aclose() for thread in self._threads.values()))

    def on_connect(self, client: Client) -> None:
        self._client = client

    async def initialize(self, **_: Any) -> acp.InitializeResponse:
        sessions = acp.SessionCapabilities(
            list=acp.SessionListCapabilities(),
            close=acp.SessionCloseCapabilities(),
            fork=acp.SessionForkCapabilities(),
            additional_directories=acp.SessionAdditionalDirectoriesCapabilities(),
        )
        capabilities = acp.AgentCapabilities(
            load_session=True,
            prompt_capabilities=acp.PromptCapabilities(embedded_context=True, image=True),
            mcp_capabilities=acp.McpCapabilities(http=True, sse=True),
            session_capabilities=sessions,
        )
        about = acp.Implementation(name="inhouse", version=version("inhouse"))
        return acp.InitializeResponse(
            protocol_version=PROTOCOL_VERSION, agent_capabilities=capabilities, agent_info=about
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, additional_directories: Directories = None, **_: Any
    ) -> acp.NewSessionResponse:
        with _reported():
            thread = self._open(Branch(), cwd, mcp_servers or (), additional_directories)
        return acp.NewSessionResponse(session_id=thread.name, modes=self._greet(thread))

    async def load_session(
        self,
        cwd: str,
        session_id: str,
        mcp_servers: Sequence[Any] | None = None,
        additional_directories: Directories = None,
        **_: Any,
    ) -> acp.LoadSessionResponse:
        with _reported():
            branch = self._branch(session_id, cwd)
            await self.close_session(session_id)
            thread = self._open(branch, cwd, mcp_servers or (), additional_directories, session_id)
            await thread.replay(branch.turns)
        return acp.LoadSessionResponse(modes=self._greet(thread))

    async def fork_session(
        self,
        cwd: str,
        session_id: str,
        mcp_servers: Sequence[Any] | None = None,
        additional_directories: Directories = None,
        **others: Any,
    ) -> acp.ForkSessionResponse:
        if others.get("cursor_id"):
            raise RequestError(-32602, "inhouse forks only a whole conversation. To go back in one, type: /rewind")
        with _reported():
            thread = self._open(self._branch(session_id, cwd).fork(), cwd, mcp_servers or (), additional_directories)
        if origin := self._threads.get(session_id):
            thread.mode = origin.mode
            thread.slash_commands.check = origin.slash_commands.check
            thread.slash_commands.effort = origin.slash_commands.effort
        return acp.ForkSessionResponse(session_id=thread.name, modes=self._greet(thread))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> acp.ListSessionsResponse:
        found: dict[str, acp.SessionInfo] = {}
        for record in history.records(self._paths):
            if cwd is None or record.belongs_to(Path(cwd).resolve()):
                new = acp.SessionInfo(
                    session_id=record.conversation,
                    cwd=str(record.folder),
                    updated_at=record.start.time,
                    additional_directories=list(record.start.added_folders),
                )
                found.setdefault(record.conversation, new).title = one_line(record.start.task, TITLE_CHARACTERS)
        return acp.ListSessionsResponse(sessions=list(found.values()))

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        if mode_id not in MODES:
            raise RequestError(-32602, f"There is no mode {mode_id!r}. The modes are: {', '.join(MODES)}")
        self._thread(session_id).mode = mode_id

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> acp.PromptResponse:
        thread = self._thread(session_id)
        with _reported():
            return acp.PromptResponse(stop_reason=await thread.turn(task_of(prompt, thread.workspace)))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.get(session_id):
            thread.feed.stop()

    async def close_session(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.pop(session_id, None):
            await thread.feed.aclose()

    def _branch(self, name: str, cwd: str) -> Branch:
        """Return the conversation that the editor knows by a name, as far as it was held in `cwd`."""
        thread = self._threads.get(name)
        branch = (thread.slash_commands.branch if thread else Branch(name)).refreshed(self._paths)
        turns = [turn for turn in branch.turns if turn.belongs_to(Path(cwd).resolve())]
        if not (turns or thread):
            raise RequestError(-32002, f"There is no conversation {name} in {cwd}. Start a new one.")
        return replace(branch, turns=turns)

    def _open(self, branch: Branch, cwd: str, servers: Sequence[Any], more: Directories, name: str = "") -> Thread:
        """Open a thread. The editor's list of `more` folders replaces the conversation's own, even if it is omitted."""
        for path in (cwd, *(more or ())):
            if not Path(path).is_absolute():
                raise UsageProblem(f"{path!r} is not an absolute path.", "Open a project's folder in the editor.")
        folder = Path(cwd)
        paths = self._paths
        settings = load(paths.settings, **self._flags)
        sandbox.require(folder, paths)
        added = added_folders.with_more((), more or (), folder.resolve(), paths, lambda _: None)
        own = {server.name: _entry(server) for server in servers}
        feed = Feed(functools.partial(Conversation, folder, paths, settings, servers=own, added=added))
        feed.hosted.go_on_in(branch)
        slash_commands = SlashCommands(paths, feed.hosted, branch, self._check, settings.think)
        if settings.plan:
            mode = "plan"
        elif self._yes:
            mode = "yes"
        else:
            mode = "ask"
        thread = Thread(
            name or branch.name, self._client, paths, workspace_here(paths, folder, added), feed, mode, slash_commands
        )
        return self._threads.setdefault(thread.name, thread)

    def _greet(self, thread: Thread) -> acp.SessionModeState:
        """Return the modes, and send the slash commands shortly after.

        An editor drops what it gets for a session that it does not know yet.
        """

        async def offer() -> None:
            await asyncio.sleep(0.1)
            with contextlib.suppress(ConnectionError):
                await thread.offer_commands()

        task = asyncio.create_task(offer())
        self._greetings.add(task)
        task.add_done_callback(self._greetings.discard)
        modes = [acp.SessionMode(id=name, name=name.capitalize(), description=about) for name, about in MODES.items()]
        return acp.SessionModeState(current_mode_id=thread.mode, available_modes=modes)

    def _thread(self, name: str) -> Thread:
        if name not in self._threads:
            raise RequestError(-32002, f"The conversation {name} is not open. Load it, or start a new one.")
        return self._threads[name]


def _entry(server: Any) -> dict[str, Any]:
    """Return the server as an entry of mcpServers, where the protocol's lists of pairs are objects."""
    entry = server.model_dump(include={"type", "command", "args", "url"})
    for key in ("env", "headers"):
        if pairs := getattr(server, key, None):
            entry[key] = {pair.name: pair.value for pair in pairs}
    return dict(entry)


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (Problem, OSError) as problem:
        raise RequestError(-32602 if isinstance(problem, UsageProblem) else -32603, str(problem)) from problem
