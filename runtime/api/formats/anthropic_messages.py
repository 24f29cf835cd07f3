"""Anthropic's /v1/messages."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import Field

from inhouse.runtime.api import bodies
from inhouse.runtime.api.bodies import BodyModel, JsonObject, SamplingBody, Tokens, ToolName
from inhouse.runtime.api.delivery import Delivery
from inhouse.runtime.api.errors import unsupported
from inhouse.runtime.api.formats.anthropic_output import MessageWriter
from inhouse.runtime.api.history import ContentReader, History, Part, as_written, past_call, text_of
from inhouse.runtime.api.service import Served, Service
from inhouse.serving.chat import Message, Request, Tool
from inhouse.serving.wire import Json

router = APIRouter()
NOT_WORDS = ("tool_result", "tool_use", "thinking", "redacted_thinking")
BILLING = "x-anthropic-billing-header:"
"""This starts a system block that is not for the model.

It differs in each request, which would void the engine's cache.
"""


class Block(Part):
    KNOWN_TYPES = (*Part.KNOWN_TYPES, *NOT_WORDS)
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = Field(default_factory=dict)
    tool_use_id: str = ""
    is_error: bool = False


class AnthropicTurn(BodyModel):
    role: Literal["user", "assistant", "system"]
    content: str | list[Block] = ""

    @property
    def parts(self) -> str | list[Block]:
        if isinstance(self.content, str):
            return self.content
        return [block for block in self.content if block.type not in NOT_WORDS]

    def inner(self, reader: ContentReader) -> Iterator[Message]:
        blocks = [] if isinstance(self.content, str) else self.content
        for block in blocks:
            if block.type == "tool_result":
                prefix = "Error: " if block.is_error else ""
                yield reader.message(Message("tool", prefix, call_id=block.tool_use_id), block.content)
        calls = tuple(past_call(block.name, block.input, block.id) for block in blocks if block.type == "tool_use")
        if self.parts or not blocks or self.role == "assistant":
            yield reader.message(Message(self.role, "", calls, "".join(block.thinking for block in blocks)), self.parts)


class AnthropicTool(BodyModel):
    type: str = "custom"
    name: ToolName
    description: str = ""
    input_schema: JsonObject = Field(default_factory=bodies.NO_ARGUMENTS.copy)


class AnthropicToolChoice(BodyModel):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False


class Thinking(BodyModel):
    type: str
    budget_tokens: Tokens | None = None


class AnthropicFormat(BodyModel):
    given: JsonObject = Field(alias="schema")


class OutputConfig(BodyModel):
    effort: bodies.EffortName | None = None
    format: AnthropicFormat | None = None


class CountBody(SamplingBody):
    messages: History[list[AnthropicTurn]]
    system: str | list[Part] = ""
    tools: list[AnthropicTool] = Field(default_factory=list)
    tool_choice: AnthropicToolChoice = AnthropicToolChoice()
    thinking: Thinking | None = None
    output_config: OutputConfig = OutputConfig()
    output_format: AnthropicFormat | None = None
    stop_sequences: bodies.StopList = Field(default_factory=list)
    max_tokens: int = 1

    async def inner(self, service: Service) -> Request:
        service.require(self.model)
        system = self.system
        choice = self.tool_choice
        thinking = self.thinking or Thinking(type="adaptive")
        rules = system if isinstance(system, str) else [part for part in system if not part.text.startswith(BILLING)]
        effort = self.effort(self.output_config.effort, service.profile.effort)
        form = self.output_config.format or self.output_format
        tools = [Tool(tool.name, tool.description, tool.input_schema) for tool in self.tools if tool.type == "custom"]
        request = await service.conversation(text_of(rules), self.messages)
        request = replace(
            request,
            messages=as_written(request.messages, tools),
            parallel_calls=not choice.disable_parallel_tool_use and choice.type != "tool",
            sampling=self.sampling(service.profile.sampling),
            max_tokens=service.context if self.max_tokens < 0 else self.max_tokens,
            schema=form.given if form else None,
            stop=tuple(self.stop_sequences),
            effort="none" if thinking.type == "disabled" else effort,
            thinking_tokens=thinking.budget_tokens,
        )
        mode = "required" if choice.type in ("any", "tool") else choice.type
        return bodies.with_tools(request, tools, mode, [choice.name] if choice.type == "tool" else None)


class MessagesBody(CountBody):
    max_tokens: Annotated[int, Field(ge=-1)]
    """With 0, the prompt is only read into the cache. -1 sets no limit."""


@router.post("/v1/messages")
async def messages(body: MessagesBody, service: Served) -> Delivery:
    request = await body.inner(service)
    if request.messages[-1].role == "assistant":
        raise unsupported("Prefilling the assistant's reply", "End with a message from the user.")
    writer = MessageWriter(service.name, shows_thinking=bool(body.thinking))
    skipped = service.skipping([tool.name for tool in body.tools if tool.type != "custom"])
    return Delivery(service.reply(request), writer, body.stream, skipped)


@router.post("/v1/messages/count_tokens")
async def count_tokens(body: CountBody, service: Served) -> Json:
    return {"input_tokens": await service.count(await body.inner(service))}
