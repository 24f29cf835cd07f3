"""inhouse as an MCP server for one folder: running a task, code search and memory."""

import asyncio
import itertools
import secrets
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

import anyio
from mcp import MCPError, types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field, ValidationError

from inhouse.agent.events import Answered, Finished, RunStarted, ToolFinished
from inhouse.agent.memory.recall import quoted
from inhouse.agent.memory.run_memory import RunMemory
from inhouse.agent.permissions.effects import RUNS_SHELL
from inhouse.agent.permissions.judge import deciding, judge
from inhouse.agent.secrets.masks import Masks
from inhouse.agent.workspace import files
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import project_at, workspace_here
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.display import run_view
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.knowledge import indexing, memories
from inhouse.runtime.knowledge.embedding import stored_embedder
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.feed import Feed, Question
from inhouse.runtime.session.hosting import Status
from inhouse.serving.chat import Call

ROUND_TRIPS_SINCE = "2026-07-28"
"""From this version on a server cannot ask in mid-call: it returns its question, and is called again."""
WAITING_SECONDS = 600
"""How long to wait for that second call. The mcp package's own token for it lasts no longer."""
Text = Annotated[str, Field(pattern=r"\S", max_length=1_000_000)]
T = TypeVar("T")


class FolderServer:
    def __init__(self, folder: Path, paths: Paths, settings: Settings, *, yes: bool) -> None:
        self._folder = folder
        self._paths = paths
        self._settings = settings
        self._yes = yes
        self._waiting: dict[str, tuple[Feed, Question, asyncio.Task[None]]] = {}
        self._count = itertools.count(1)
        self._terminal = Terminal()

    def server(self) -> MCPServer[Any]:
        about = f"A local coding agent, code search and memory, for the folder {self._folder}."
        server = MCPServer[Any]("inhouse", instructions=about, version=version("inhouse"), log_level="ERROR")
        reads = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
        server.add_tool(self.run_task, structured_output=False)
        server.add_tool(self.search_code, annotations=reads, structured_output=False)
        if self._settings.memory:
            server.add_tool(self.search_memory, annotations=reads, structured_output=False)
            server.add_tool(self.add_memory, structured_output=False)
        return server

    async def run_task(
        self, task: Text, context: Context[Any, Any], check: Text | None = None
    ) -> types.CallToolResult | types.InputRequiredResult:
        """Have a local agent do a task in the folder, in a sandbox. Gives its answer and a diff of its changes.
        `check` is a shell command that must pass for the task to count as done."""
        feed = self._resume(context) if context.request_state else await self._begin(task, check)
        try:
            return await self._follow(feed, context)
        except (Problem, OSError) as problem:
            raise ToolError(str(problem)) from problem
        finally:
            if all(feed is not parked for parked, _, _ in self._waiting.values()):
                with anyio.CancelScope(shield=True):
                    await feed.aclose()

    async def search_code(self, query: Text) -> str:
        """Find code or documents in the folder by what they do or say, in plain words."""
        return await _blocking(lambda: indexing.code_here(self._terminal, self._folder).report(query))

    async def search_memory(self, query: Text) -> str:
        """Search the notes about this project and its user: facts, preferences, past tasks and failures."""
        found = await self._with_memory(lambda memory: memory.look_up(query))
        notes = [f"- [{held.note.id}] {Masks().masked_prose(quoted(held))}" for held in found]
        return "\n".join(notes) or "No note matches."

    async def add_memory(self, text: Text) -> str:
        """Keep one short note about this project, of something lasting that its files do not make plain."""
        added = await self._with_memory(lambda memory: memory.propose(text, "fact", "project", (), ""))
        if added.how == "proposed":
            return "Noted. It is recalled once the user has approved it with: inhouse memory review"
        return f"Remembered as {added.note.id}."

    async def _begin(self, task: str, check: str | None) -> Feed:
        if check:  # A user's own check is not judged, but this one is a model's.
            call = Call("bash", {"command": check})
            found = await _blocking(
                lambda: deciding(judge(workspace_here(self._paths, self._folder), call, RUNS_SHELL))
            )
            if found.verdict.decision == "deny" or (found.verdict.decision == "ask" and not self._yes):
                raise ToolError(f"The rules do not allow this check: {found.what}. {found.verdict.why}")
        feed = Feed(
            lambda frontend: Conversation(
                self._folder, self._paths, self._settings, frontend, yes=self._yes, by_model=True
            )
        )
        feed.begin(task, check)
        return feed

    def _resume(self, context: Context[Any, Any]) -> Feed:
        if not (parked := self._waiting.pop(context.request_state or "", None)):
            raise ToolError("That question is no longer open, and its task was stopped.")
        feed, question, expiry = parked
        expiry.cancel()
        question.answer(_answer(question, (context.input_responses or {}).get("user")))
        return feed

    async def _follow(self, feed: Feed, context: Context[Any, Any]) -> types.CallToolResult | types.InputRequiredResult:
        while item := await feed.pull():
            match item:
                case Question() if not _can_ask(context):
                    item.answer(Answered("absent"))
                case Question() if (context.protocol_version or "") >= ROUND_TRIPS_SINCE:
                    return self._park(feed, item)
                case Question():
                    item.answer(await _elicit(item, context))
                case Status() | ToolFinished():
                    text = item.text if isinstance(item, Status) else run_view.call_text(item.call)
                    await context.report_progress(next(self._count), message=text)
        assert feed.hosted.conversation and feed.hosted.conversation.last
        record = feed.hosted.conversation.last
        return _result(record.start, [event for event in record.events() if isinstance(event, Finished)][-1])

    def _park(self, feed: Feed, question: Question) -> types.InputRequiredResult:
        async def expire() -> None:
            try:
                await asyncio.sleep(WAITING_SECONDS)
            finally:
                if self._waiting.pop(key, None):
                    await feed.aclose()

        key = secrets.token_hex(16)
        self._waiting[key] = feed, question, asyncio.create_task(expire())
        request = types.ElicitRequest(params=_form(question))
        return types.InputRequiredResult(input_requests={"user": request}, request_state=key)

    async def _with_memory(self, use: Callable[[RunMemory], T]) -> T:
        def using() -> T:
            embedder = stored_embedder(self._paths, self._settings, self._terminal)
            with memories.opened(self._paths, self._settings, project_at(self._folder), embedder) as memory:
                floor = self._settings.recall_floor
                return use(RunMemory(memory, self._folder, "of an MCP client", floor, self._terminal.note))

        return await _blocking(using)


async def _blocking(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except (Problem, OSError, files.ToolError) as problem:
        raise ToolError(str(problem)) from problem


def _can_ask(context: Context[Any, Any]) -> bool:
    ways = context.client_capabilities.elicitation if context.client_capabilities else None
    return ways is not None and (ways.form is not None or ways.url is None)


async def _elicit(question: Question, context: Context[Any, Any]) -> Answered:
    form = _form(question)
    try:
        given = await context.session.elicit_form(form.message, form.requested_schema, context.request_id)
    except (MCPError, ValidationError):
        return Answered("absent")
    return _answer(question, given)


def _form(question: Question) -> types.ElicitRequestFormParams:
    fields = {"answer": {"type": "string"}} if question.asked.kind == "question" else {}
    schema = {"type": "object", "properties": fields}
    return types.ElicitRequestFormParams(message=run_view.question_text(question.asked), requested_schema=schema)


def _answer(question: Question, given: object) -> Answered:
    if not isinstance(given, types.ElicitResult) or given.action != "accept":
        return Answered("no")
    return Answered("yes", str((given.content or {}).get("answer", "")) if question.asked.kind == "question" else "")


def _result(start: RunStarted, end: Finished) -> types.CallToolResult:
    diffs = [f"{change.kind.capitalize()} {run_view.one_line(change.path)}\n{change.diff}" for change in end.changes]
    undo = f"To take it back, run: inhouse undo {start.session}" if diffs else "No file changed."
    ending = [*run_view.file_notes(end), run_view.verdict(start, end), undo]
    text = "\n\n".join(filter(None, [end.answer, *diffs[: run_view.SHOWN_CHANGES], *ending]))
    facts = {"session": start.session, "outcome": end.outcome, "check": end.check, "answer": end.answer}
    facts_and_files = {**facts, "changed": [change.path for change in end.changes], "report": text}
    content: list[types.ContentBlock] = [types.TextContent(text=text)]
    return types.CallToolResult(content=content, structured_content=facts_and_files, is_error=end.outcome != "done")
