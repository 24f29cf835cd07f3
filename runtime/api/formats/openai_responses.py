"""OpenAI's /v1/responses, without stored state: each request carries its whole history."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field

from inhouse.runtime.api import bodies
from inhouse.runtime.api.bodies import BodyModel, JsonObject, SamplingBody, TokenLimit, ToolName
from inhouse.runtime.api.delivery import Delivery
from inhouse.runtime.api.errors import Refusal, unsupported
from inhouse.runtime.api.formats.openai_responses_output import FREEFORM, ResponseWriter
from inhouse.runtime.api.history import ContentReader, History, Part, Typed, left_out, past_call, text_of
from inhouse.runtime.api.service import Served, Service
from inhouse.serving.chat import Message, Request, Tool

router = APIRouter()
CALLABLE = ("function", "custom")


class NamedItem(BodyModel):
    type: str
    name: str | None = None
    namespace: str | None = None

    @property
    def flat_name(self) -> str:
        if self.name is None:
            raise Refusal(f"Something of type {self.type} has no name. Only named functions are supported.")
        return f"{self.namespace.rstrip('_')}__{self.name}" if self.namespace else self.name


class FreeformFormat(BodyModel):
    syntax: str = ""
    definition: str = ""


class ResponsesFunction(NamedItem):
    """A function, or a freeform tool, whose type is "custom" and which takes one text."""

    name: ToolName | None = None
    namespace: ToolName | None = None
    description: str = ""
    parameters: JsonObject = Field(default_factory=bodies.NO_ARGUMENTS.copy)
    format: FreeformFormat = FreeformFormat()

    def inner(self) -> Tool:
        if self.type == "function":
            return Tool(self.flat_name, self.description, self.parameters)
        description = f"{self.description}\n\nGive the whole text as the argument `{FREEFORM}`."
        if self.format.definition:
            description += f" It must fit this {self.format.syntax} grammar:\n{self.format.definition}"
        schema = {"properties": {FREEFORM: {"type": "string"}}, "required": [FREEFORM], "additionalProperties": False}
        return Tool(self.flat_name, description.lstrip(), {"type": "object", **schema})


class ResponsesTool(ResponsesFunction):
    """A function or a freeform tool, a namespace of them, or a tool that only OpenAI can run."""

    tools: list[ResponsesFunction] = Field(default_factory=list)


class ResponsesToolChoice(NamedItem):
    mode: Literal["auto", "required"] = "auto"
    tools: list[NamedItem] = Field(default_factory=list)


class InputItem(NamedItem, Typed):
    KNOWN_TYPES = (
        "message",
        "reasoning",
        "function_call",
        "function_call_output",
        "custom_tool_call",
        "custom_tool_call_output",
    )
    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: str | list[Part] = ""
    summary: list[Part] = Field(default_factory=list)
    call_id: str = ""
    arguments: Any = ""
    input: str = ""
    output: str | list[Part] = ""

    @property
    def parts(self) -> str | list[Part]:
        return self.content

    def inner(self, reader: ContentReader) -> Iterator[Message]:
        match self.type:
            case "message":
                yield reader.message(Message("system" if self.role == "developer" else self.role), self.content)
            case "reasoning":
                yield Message("assistant", reasoning=text_of(self.content or self.summary))
            case "function_call" | "custom_tool_call":
                arguments = self.arguments if self.type == "function_call" else {FREEFORM: self.input}
                name = self.flat_name if self.name else ""
                yield Message("assistant", calls=(past_call(name, arguments, self.call_id),))
            case "function_call_output" | "custom_tool_call_output":
                yield reader.message(Message("tool", call_id=self.call_id), self.output)
            case _:
                yield Message("assistant", left_out(self.type))


class TextFormat(BodyModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    given: JsonObject | None = Field(None, alias="schema")


class TextOptions(BodyModel):
    format: TextFormat = TextFormat(schema=None)


class Reasoning(BodyModel):
    effort: bodies.EffortName | None = None


class ResponseBody(SamplingBody):
    input: History[str | list[InputItem]]
    instructions: str = ""
    tools: list[ResponsesTool] = Field(default_factory=list)
    tool_choice: Literal["none", "auto", "required"] | ResponsesToolChoice = "auto"
    parallel_tool_calls: bool = True
    text: TextOptions = TextOptions()
    reasoning: Reasoning = Reasoning()
    max_output_tokens: TokenLimit = None
    previous_response_id: Any = None
    conversation: Any = None
    prompt: Any = None
    background: Any = None
    top_logprobs: Any = None

    def offers(self) -> Iterator[ResponsesFunction]:
        for offer in self.tools:
            inside = (tool.model_copy(update={"namespace": offer.name}) for tool in offer.tools)
            yield from inside if offer.type == "namespace" else [offer]

    async def inner(self, service: Service, functions: list[ResponsesFunction]) -> Request:
        if self.previous_response_id or self.conversation:
            raise unsupported("Stored state (previous_response_id, conversation)", "Send the whole history as input.")
        self.refuse("prompt", "background", "top_logprobs")
        items = [InputItem(content=self.input)] if isinstance(self.input, str) else self.input
        request = replace(
            await service.conversation(self.instructions, items),
            parallel_calls=self.parallel_tool_calls,
            sampling=self.sampling(service.profile.sampling),
            max_tokens=self.max_output_tokens or service.context,
            schema=bodies.schema_of(self.text.format.type, self.text.format.given),
            effort=self.effort(self.reasoning.effort, service.profile.effort),
        )
        tools = [function.inner() for function in functions]
        choice = self.tool_choice
        if isinstance(choice, str):
            return bodies.with_tools(request, tools, choice)
        if choice.type == "allowed_tools":
            names = [tool.flat_name for tool in choice.tools if tool.type in CALLABLE]
            return bodies.with_tools(request, tools, choice.mode, names)
        return bodies.with_tools(replace(request, parallel_calls=False), tools, "required", [choice.flat_name])


@router.post("/v1/responses")
async def responses(body: ResponseBody, service: Served) -> Delivery:
    service.require(body.model)
    functions = [offer for offer in body.offers() if offer.type in CALLABLE]
    skipped = [offer.name or offer.type for offer in body.offers() if offer.type not in CALLABLE]
    request = await body.inner(service, functions)
    names = {f.flat_name: f.model_dump(include={"type", "name", "namespace"}, exclude_none=True) for f in functions}
    echoed = body.model_dump(include={"tools", "tool_choice", "instructions"}, exclude_unset=True)
    settings = {"model": service.name, "parallel_tool_calls": body.parallel_tool_calls, **echoed}
    return Delivery(service.reply(request), ResponseWriter(settings, names), body.stream, service.skipping(skipped))
