"""OpenAI's /v1/chat/completions."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field

from inhouse.runtime.api import bodies
from inhouse.runtime.api.bodies import BodyModel, JsonObject, SamplingBody, TokenLimit, ToolName
from inhouse.runtime.api.call_stream import CallPiece, CallStream
from inhouse.runtime.api.delivery import Delivery, Event
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.api.history import ContentReader, History, Part, past_call
from inhouse.runtime.api.service import Served, Service
from inhouse.serving.chat import Call, Delta, Message, Reply, Request, Tool, Usage
from inhouse.serving.generation.call_drafts import CallDraft
from inhouse.serving.wire import Json, message_json

router = APIRouter()


class ChatFunction(BodyModel):
    name: ToolName
    description: str = ""
    parameters: JsonObject = Field(default_factory=bodies.NO_ARGUMENTS.copy)


class FunctionWrapper(BodyModel):
    """A tool or a choice."""

    type: str = "function"
    function: ChatFunction | None = None

    def unwrapped(self) -> ChatFunction:
        if self.function is None:
            raise Refusal(
                f"A tool or choice of type {self.type} lacks the key 'function'. Only functions are supported, "
                'as {"type": "function", "function": {"name": ...}}.'
            )
        return self.function


class AllowedTools(BodyModel):
    mode: Literal["auto", "required"]
    tools: list[FunctionWrapper]


class ChatToolChoice(FunctionWrapper):
    allowed_tools: AllowedTools | None = None


class PastFunction(BodyModel):
    name: str = ""
    arguments: Any = ""
    input: str = ""


class PastCall(BodyModel):
    id: str = ""
    function: PastFunction = PastFunction()
    custom: PastFunction | None = None

    def inner(self) -> Call:
        if self.custom:
            return Call(self.custom.name, {"input": self.custom.input}, self.id)
        return past_call(self.function.name, self.function.arguments, self.id)


class ChatMessage(BodyModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Part] = ""
    reasoning_content: str = ""
    reasoning: Any = ""
    tool_calls: list[PastCall] = Field(default_factory=list)
    tool_call_id: str = ""

    @property
    def parts(self) -> str | list[Part]:
        return self.content

    def inner(self, reader: ContentReader) -> Iterator[Message]:
        role = "system" if self.role == "developer" else "tool" if self.role == "function" else self.role
        reasoning = self.reasoning_content or (self.reasoning if isinstance(self.reasoning, str) else "")
        calls = tuple(call.inner() for call in self.tool_calls)
        yield reader.message(Message(role, "", calls, reasoning, self.tool_call_id), self.content)


class NamedSchema(BodyModel):
    given: JsonObject | None = Field(None, alias="schema")


class ResponseFormat(BodyModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema = NamedSchema(schema=None)


class StreamOptions(BodyModel):
    include_usage: bool = False


class OpenAiBody(SamplingBody):
    max_tokens: TokenLimit = None
    stop: bodies.Stop | bodies.StopList = ""
    stream_options: StreamOptions = StreamOptions()
    n: int = 1
    logprobs: Any = None
    logit_bias: Any = None


class ChatBody(OpenAiBody):
    messages: History[list[ChatMessage]]
    tools: list[FunctionWrapper] = Field(default_factory=list)
    tool_choice: Literal["none", "auto", "required"] | ChatToolChoice = "auto"
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat(type="text")
    reasoning_effort: bodies.EffortName | None = None
    max_completion_tokens: TokenLimit = None
    audio: Any = None
    functions: Any = None
    web_search_options: Any = None

    async def inner(self, service: Service) -> Request:
        self.refuse("n", "logprobs", "logit_bias", "audio", "functions", "web_search_options")
        request = replace(
            await service.conversation("", self.messages),
            parallel_calls=self.parallel_tool_calls,
            sampling=self.sampling(service.profile.sampling),
            max_tokens=self.max_completion_tokens or self.max_tokens or service.context,
            schema=bodies.schema_of(self.response_format.type, self.response_format.json_schema.given),
            stop=bodies.listed(self.stop),
            effort=self.effort(self.reasoning_effort, service.profile.effort),
        )
        functions = [tool.unwrapped() for tool in self.tools]
        choice = self.tool_choice
        tools = [Tool(function.name, function.description, function.parameters) for function in functions]
        if isinstance(choice, str):
            return bodies.with_tools(request, tools, choice)
        if some := choice.allowed_tools:
            return bodies.with_tools(request, tools, some.mode, [tool.unwrapped().name for tool in some.tools])
        return bodies.with_tools(replace(request, parallel_calls=False), tools, "required", [choice.unwrapped().name])


@router.post("/v1/chat/completions")
async def chat_completions(body: ChatBody, service: Served) -> Delivery:
    service.require(body.model)
    return Delivery(service.reply(await body.inner(service)), ChatWriter(service.name, body), body.stream)


class ChatWriter:
    PREFIX = "chatcmpl"
    WHOLE = "chat.completion"
    CHUNK = "chat.completion.chunk"

    def __init__(self, model: str, body: OpenAiBody) -> None:
        self._head = {"id": f"{self.PREFIX}-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
        self._usage_apart = body.stream_options.include_usage
        self._calls = CallStream()

    def whole(self, reply: Reply) -> Json:
        return self._chunk(self._whole(reply), _finish(reply)) | {"object": self.WHOLE, "usage": _usage(reply.usage)}

    def start(self) -> Iterator[Event]:
        yield self._chunk({"delta": {"role": "assistant", "content": ""}})

    def delta(self, delta: Delta) -> Iterator[Event]:
        yield self._chunk({"delta": {"reasoning_content" if delta.thinking else "content": delta.text}})

    def draft(self, draft: CallDraft) -> Iterator[Event]:
        return map(self._call_chunk, self._calls.drafted(draft))

    def alive(self) -> Iterator[Event]:
        return self.delta(Delta(""))

    def end(self, reply: Reply) -> Iterator[Event]:
        yield from map(self._call_chunk, self._calls.finished(reply))
        yield self._chunk(self._nothing(), _finish(reply))
        if self._usage_apart:
            yield self._chunk({}) | {"choices": [], "usage": _usage(reply.usage)}
        yield "[DONE]"

    def failure(self, refusal: Refusal) -> Iterator[Event]:
        yield refusal.body("")

    def _whole(self, reply: Reply) -> Json:
        message = message_json(reply.message, arguments_as_text=True)
        return {"message": message | {"content": reply.message.text or (None if reply.message.calls else "")}}

    def _nothing(self) -> Json:
        return {"delta": {}}

    def _call_chunk(self, piece: CallPiece) -> Json:
        call: Json = {"index": piece.index, "function": {"arguments": piece.text}}
        if piece.is_first:
            call |= {"id": piece.call.id, "type": "function"}
            call["function"]["name"] = piece.call.name
        return self._chunk({"delta": {"tool_calls": [call]}})

    def _chunk(self, content: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, **content, "logprobs": None, "finish_reason": finish}
        return {**self._head, "object": self.CHUNK, "choices": [choice]}


def _finish(reply: Reply) -> str:
    if reply.fault:
        return "length"
    return "tool_calls" if reply.message.calls else "stop"


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.generated,
        "total_tokens": usage.total,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
        "completion_tokens_details": {"reasoning_tokens": usage.thinking},
    }
