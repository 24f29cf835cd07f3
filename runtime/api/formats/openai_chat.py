"""OpenAI's /v1/chat/completions."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field

from inhouse.runtime.api import bodies
from inhouse.runtime.api.bodies import BodyModel, JsonObject, Part, SamplingBody, Tokens, ToolName
from inhouse.runtime.api.delivery import Delivery, Event
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.api.service import Served, Service
from inhouse.serving.chat import Delta, Message, Reply, Request, Tool, Usage
from inhouse.serving.wire import Json, message_json

router = APIRouter()


class ChatFunction(BodyModel):
    name: ToolName
    description: str = ""
    parameters: JsonObject = Field(default_factory=bodies.NO_ARGUMENTS.copy)
    arguments: str = ""


class FunctionWrapper(BodyModel):
    """A tool, a call or a choice."""

    type: str = "function"
    id: str = ""
    function: ChatFunction | None = None

    def unwrapped(self) -> ChatFunction:
        if self.function is None:
            raise Refusal(
                f"A tool, call or choice of type {self.type} lacks the key 'function'. Only functions are supported, "
                'as {"type": "function", "function": {"name": ...}}.'
            )
        return self.function


class AllowedTools(BodyModel):
    mode: Literal["auto", "required"]
    tools: list[FunctionWrapper]


class ChatToolChoice(FunctionWrapper):
    allowed_tools: AllowedTools | None = None


class ChatMessage(BodyModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] = ""
    reasoning_content: str = ""
    tool_calls: list[FunctionWrapper] = Field(default_factory=list)
    tool_call_id: str = ""

    def inner(self) -> Message:
        calls = (bodies.past_call(c.unwrapped().name, c.unwrapped().arguments, c.id) for c in self.tool_calls)
        role = "system" if self.role == "developer" else self.role
        return Message(role, bodies.text_of(self.content), tuple(calls), self.reasoning_content, self.tool_call_id)


class NamedSchema(BodyModel):
    given: JsonObject | None = Field(None, alias="schema")


class ResponseFormat(BodyModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema = NamedSchema(schema=None)


class StreamOptions(BodyModel):
    include_usage: bool = False


class OpenAiBody(SamplingBody):
    max_tokens: Tokens | None = None
    stop: bodies.Stop | bodies.StopList = ""
    stream_options: StreamOptions = StreamOptions()
    n: int = 1
    logprobs: Any = None
    logit_bias: Any = None


class ChatBody(OpenAiBody):
    messages: list[ChatMessage]
    tools: list[FunctionWrapper] = Field(default_factory=list)
    tool_choice: Literal["none", "auto", "required"] | ChatToolChoice = "auto"
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat(type="text")
    reasoning_effort: bodies.EffortName | None = None
    max_completion_tokens: Tokens | None = None
    audio: Any = None
    functions: Any = None
    web_search_options: Any = None

    def inner(self, service: Service) -> Request:
        self.refuse("n", "logprobs", "logit_bias", "audio", "functions", "web_search_options")
        request = Request(
            bodies.conversation(message.inner() for message in self.messages),
            parallel_calls=self.parallel_tool_calls,
            sampling=self.sampling(service.profile.sampling),
            max_tokens=self.max_completion_tokens or self.max_tokens or service.context,
            schema=bodies.schema_of(self.response_format.type, self.response_format.json_schema.given),
            stop=bodies.listed(self.stop),
            effort=bodies.EFFORTS.get(self.reasoning_effort, service.profile.effort),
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
    return Delivery(service.reply(body.inner(service)), ChatWriter(service.name, body), body.stream)


class ChatWriter:
    PREFIX = "chatcmpl"
    WHOLE = "chat.completion"
    CHUNK = "chat.completion.chunk"

    def __init__(self, model: str, body: OpenAiBody) -> None:
        self._head = {"id": f"{self.PREFIX}-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
        self._usage_apart = body.stream_options.include_usage

    def whole(self, reply: Reply) -> Json:
        return self._chunk(self._whole(reply), _finish(reply)) | {"object": self.WHOLE, "usage": _usage(reply.usage)}

    def start(self) -> Iterator[Event]:
        yield self._chunk({"delta": {"role": "assistant", "content": ""}})

    def delta(self, delta: Delta) -> Iterator[Event]:
        yield self._chunk({"delta": {"reasoning_content" if delta.thinking else "content": delta.text}})

    def end(self, reply: Reply) -> Iterator[Event]:
        for index, call in enumerate(message_json(reply.message, arguments_as_text=True).get("tool_calls", ())):
            yield self._chunk({"delta": {"tool_calls": [{"index": index, **call}]}})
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
