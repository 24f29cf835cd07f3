"""What the wire formats have in common on their way to the one inner request."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from inhouse.models.profile import Sampling
from inhouse.runtime.api.errors import Refusal, unsupported
from inhouse.serving.chat import Call, Effort, Message, Request, Schema, Tool

MAX_DEPTH = 64
MAX_TOOLS = 512
MAX_STOPS = 64
MAX_STOP_LENGTH = 256
EffortName = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: dict[str | None, Effort] = {
    "none": "none",
    "minimal": "low",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "high",
    "max": "high",
}
TEXT_PARTS = ("text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal")
NO_ARGUMENTS = {"type": "object", "properties": {}}


def _plain(value: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        inner = (part for whole in level for part in (whole.values() if isinstance(whole, dict) else whole))
        level = [part for part in inner if isinstance(part, dict | list)]
    if level:
        raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # Raises for NaN and for half a surrogate pair.
    return value


JsonObject = Annotated[dict[str, Any], AfterValidator(_plain)]
ToolName = Annotated[str, Field(pattern=r"^[\w.:/-]{1,128}$")]
Tokens = Annotated[int, Field(ge=1)]
Stop = Annotated[str, Field(max_length=MAX_STOP_LENGTH)]
StopList = Annotated[list[Stop], Field(max_length=MAX_STOPS)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Share = Annotated[float, Field(ge=0, le=1)]


class BodyModel(BaseModel):
    """A part of a request's body. Fields that are not named are ignored, and null means not given."""

    model_config = ConfigDict(str_min_length=0, allow_inf_nan=False)  # A length has strings checked as Unicode.

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given

    def refuse(self, *names: str) -> None:
        """Refuse the request if any of these fields asks for something."""
        for name in names:
            value = getattr(self, name)
            if value and value != type(self).model_fields[name].default:
                raise unsupported(f"The parameter {name}")


class SamplingBody(BodyModel):
    model: str
    stream: bool = False
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Share | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    min_p: Share | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    seed: int | None = None

    def sampling(self, usual: Sampling) -> Sampling:
        return replace(usual, **self.model_dump(include=set(vars(usual)), exclude_none=True))


class Part(BodyModel):
    type: str
    text: str = ""
    refusal: str = ""


def text_of(content: str | Sequence[Part]) -> str:
    if isinstance(content, str):
        return content
    for part in content:
        if part.type not in TEXT_PARTS:
            raise unsupported(f"Content of type {part.type}", "Send text only.")
    return "\n\n".join(part.text or part.refusal for part in content)


def listed(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def past_call(name: str, arguments: str, call_id: str) -> Call:
    try:
        value = json.loads(arguments or "{}")
        if isinstance(value, dict):
            return Call(name, _plain(value), call_id)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The arguments of the call {call_id} to {name} are not usable JSON: {error}.") from error
    raise Refusal(f"The arguments of the call {call_id} to {name} are not a JSON object.")


def conversation(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Merge neighbouring messages of the assistant's, since templates take each of its turns as one message."""
    merged: list[Message] = []
    for message in messages:
        if message.role == "assistant" and merged and merged[-1].role == "assistant":
            before = merged.pop()
            text = "\n\n".join(filter(None, [before.text, message.text]))
            message = Message("assistant", text, before.calls + message.calls, before.reasoning + message.reasoning)
        if message.text or message.role != "system":
            merged.append(message)
    if all(message.role == "system" for message in merged):
        raise Refusal("There is no message to reply to. Send one from the user.", param="messages")
    return tuple(merged)


def with_tools(request: Request, tools: Sequence[Tool], mode: str, only: Sequence[str] | None = None) -> Request:
    """Return the request with its tools.

    `mode` is none, auto or required, and `only` names the tools to choose from.
    """
    by_name = {tool.name: tool for tool in tools}
    if len(tools) > MAX_TOOLS:
        raise Refusal(f"There are {len(tools)} tools, and the limit is {MAX_TOOLS}.", param="tools")
    if twice := [tool.name for tool in tools if by_name[tool.name] is not tool]:
        raise Refusal(f"Two tools are named {twice[0]}. Rename one.", param="tools")
    if missing := [name for name in only or () if name not in by_name]:
        raise Refusal(f"tool_choice names {missing[0]!r}, which is not among the tools.", param="tool_choice")
    allowed: tuple[Tool, ...] | None = None
    if mode == "none":
        allowed = ()
    elif only is not None:
        allowed = tuple(by_name[name] for name in dict.fromkeys(only))
    request = replace(request, tools=tuple(tools), allowed=allowed, must_call=mode == "required")
    if request.must_call and not request.callable:
        raise Refusal("tool_choice requires a call, but there is no function to call.", param="tool_choice")
    return request


def schema_of(kind: str, schema: Schema | None) -> Schema | None:
    if kind == "json_schema" and schema is None:
        raise Refusal("The format json_schema needs a schema.")
    return {"text": None, "json_object": {"type": "object"}}.get(kind, schema)
