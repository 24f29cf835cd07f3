"""What the wire formats have in common on their way to the one inner request."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from inhouse.models.profile import Sampling
from inhouse.runtime.api.errors import Refusal, unsupported
from inhouse.serving.chat import Effort, Request, Schema, Tool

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
NO_ARGUMENTS = {"type": "object", "properties": {}}
SURROGATE = re.compile("[\ud800-\udfff]")
"""Half of a surrogate pair, which is left where a JavaScript client cuts a text inside an emoji."""


def plain(value: dict[str, Any]) -> dict[str, Any]:
    """Return the object with valid text in it. Raise ValueError if it is nested too deeply, or has NaN."""
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        inner = (part for whole in level for part in (whole.values() if isinstance(whole, dict) else whole))
        level = [part for part in inner if isinstance(part, dict | list)]
    if level:
        raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return dict(json.loads(_valid(text))) if SURROGATE.search(text) else value


def _valid(value: Any) -> Any:
    """Return a text, or a list of them, with a replacement character for each half of a surrogate pair."""
    if isinstance(value, list):
        return [_valid(item) if isinstance(item, str) else item for item in value]
    return SURROGATE.sub("\ufffd", value) if isinstance(value, str) and not value.isascii() else value


JsonObject = Annotated[dict[str, Any], AfterValidator(plain)]
ToolName = Annotated[str, Field(pattern=r"^[\w.:/-]{1,128}$")]
Tokens = Annotated[int, Field(ge=1)]
TokenLimit = Annotated[Tokens | None, BeforeValidator(lambda limit: None if limit == -1 else limit)]
"""A limit that may be left out, which llama.cpp's clients say with -1."""
Stop = Annotated[str, Field(max_length=MAX_STOP_LENGTH)]
StopList = Annotated[list[Stop], Field(max_length=MAX_STOPS)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Share = Annotated[float, Field(ge=0, le=1)]


class BodyModel(BaseModel):
    """A part of a request's body. Fields that are not named are ignored, and null means not given."""

    model_config = ConfigDict(str_min_length=0, allow_inf_nan=False)  # A length has strings checked as Unicode.

    @model_validator(mode="before")
    @classmethod
    def _cleaned(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: _valid(value) for key, value in given.items() if value is not None}

    def refuse(self, *names: str) -> None:
        """Refuse the request if any of these fields asks for something."""
        for name in names:
            value = getattr(self, name)
            if value and value != type(self).model_fields[name].default:
                raise unsupported(f"The parameter {name}")


class SamplingOptions(BodyModel):
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Share | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    min_p: Share | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    seed: int | None = None

    def sampling(self, usual: Sampling) -> Sampling:
        return replace(usual, **self.model_dump(include=set(vars(usual)), exclude_none=True))


class TemplateOptions(BodyModel):
    enable_thinking: bool | None = None
    reasoning_effort: EffortName | None = None


class SamplingBody(SamplingOptions):
    model: str
    stream: bool = False
    chat_template_kwargs: TemplateOptions = TemplateOptions()

    def effort(self, named: EffortName | None, usual: Effort) -> Effort:
        """Return the effort that is `named` in the API's own way, or in that of vLLM and llama-server."""
        options = self.chat_template_kwargs
        return effort_for(options.enable_thinking, EFFORTS.get(named or options.reasoning_effort, usual))


def effort_for(thinks: bool | None, effort: Effort) -> Effort:
    """Return `effort` as a switch for thinking leaves it."""
    if thinks is False:
        return "none"
    return "medium" if thinks and effort == "none" else effort


def listed(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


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
