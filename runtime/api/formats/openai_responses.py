"""OpenAI's /v1/responses, without stored state: each request carries its whole history."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field

from inhouse.runtime.api import bodies
from inhouse.runtime.api.bodies import BodyModel, JsonObject, Part, SamplingBody, Tokens, ToolName
from inhouse.runtime.api.delivery import Delivery
from inhouse.runtime.api.errors import Refusal, unsupported
from inhouse.runtime.api.formats.openai_responses_output import ResponseWriter
from inhouse.runtime.api.service import Served, Service
from inhouse.serving.chat import Message, Request, Tool

router = APIRouter()


class NamedItem(BodyModel):
    type: str
    name: ToolName | None = None
    namespace: ToolName | None = None

    @property
    def flat_name(self) -> str:
        if self.name is None:
            raise Refusal(f"Something of type {self.type} has no name. Only named functions are supported.")
        return f"{self.namespace.rstrip('_')}__{self.name}" if self.namespace else self.name


class ResponsesFunction(NamedItem):
    description: str = ""
    parameters: JsonObject = Field(default_factory=bodies.NO_ARGUMENTS.copy)


class ResponsesTool(ResponsesFunction):
    """A function, a namespace of them, or a tool that only OpenAI can run."""

    tools: list[ResponsesFunction] = Field(default_factory=list)


class ResponsesToolChoice(NamedItem):
    mode: Literal["auto", "required"] = "auto"
    tools: list[NamedItem] = Field(default_factory=list)


class InputItem(NamedItem):
    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: str | list[Part] = ""
    summary: list[Part] = Field(default_factory=list)
    call_id: str = ""
    arguments: str = ""
    output: str | list[Part] = ""

    def inner(self) -> Message:
        match self.type:
            case "message":
                return Message("system" if self.role == "developer" else self.role, bodies.text_of(self.content))
            case "reasoning":
                return Message("assistant", reasoning=bodies.text_of(self.content or self.summary))
            case "function_call":
                return Message("assistant", calls=(bodies.past_call(self.flat_name, self.arguments, self.call_id),))
            case "function_call_output":
                return Message("tool", bodies.text_of(self.output), call_id=self.call_id)
        raise unsupported(f"An input item of type {self.type}", "Send messages, reasoning, calls and their outputs.")


class TextFormat(BodyModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    given: JsonObject | None = Field(None, alias="schema")


class TextOptions(BodyModel):
    format: TextFormat = TextFormat(schema=None)


class Reasoning(BodyModel):
    effort: bodies.EffortName | None = None


class ResponseBody(SamplingBody):
    input: str | list[InputItem]
    instructions: str = ""
    tools: list[ResponsesTool] = Field(default_factory=list)
    tool_choice: Literal["none", "auto", "required"] | ResponsesToolChoice = "auto"
    parallel_tool_calls: bool = True
    text: TextOptions = TextOptions()
    reasoning: Reasoning = Reasoning()
    max_output_tokens: Tokens | None = None
    previous_response_id: Any = None
    conversation: Any = None
    prompt: Any = None
    background: Any = None
    top_logprobs: Any = None

    def offers(self) -> Iterator[ResponsesFunction]:
        for offer in self.tools:
            inside = (tool.model_copy(update={"namespace": offer.name}) for tool in offer.tools)
            yield from inside if offer.type == "namespace" else [offer]

    def inner(self, service: Service, functions: list[ResponsesFunction]) -> Request:
        if self.previous_response_id or self.conversation:
            raise unsupported("Stored state (previous_response_id, conversation)", "Send the whole history as input.")
        self.refuse("prompt", "background", "top_logprobs")
        items = [InputItem(content=self.input)] if isinstance(self.input, str) else self.input
        request = Request(
            bodies.conversation([Message("system", self.instructions), *(item.inner() for item in items)]),
            parallel_calls=self.parallel_tool_calls,
            sampling=self.sampling(service.profile.sampling),
            max_tokens=self.max_output_tokens or service.context,
            schema=bodies.schema_of(self.text.format.type, self.text.format.given),
            effort=bodies.EFFORTS.get(self.reasoning.effort, service.profile.effort),
        )
        tools = [Tool(function.flat_name, function.description, function.parameters) for function in functions]
        choice = self.tool_choice
        if isinstance(choice, str):
            return bodies.with_tools(request, tools, choice)
        if choice.type == "allowed_tools":
            names = [tool.flat_name for tool in choice.tools if tool.type == "function"]
            return bodies.with_tools(request, tools, choice.mode, names)
        return bodies.with_tools(replace(request, parallel_calls=False), tools, "required", [choice.flat_name])


@router.post("/v1/responses")
async def responses(body: ResponseBody, service: Served) -> Delivery:
    service.require(body.model)
    functions = [offer for offer in body.offers() if offer.type == "function"]
    skipped = [offer.name or offer.type for offer in body.offers() if offer.type != "function"]
    request = body.inner(service, functions)
    names = {f.flat_name: f.model_dump(include={"name", "namespace"}, exclude_none=True) for f in functions}
    echoed = body.model_dump(include={"tools", "tool_choice", "instructions"}, exclude_unset=True)
    settings = {"model": service.name, "parallel_tool_calls": body.parallel_tool_calls, **echoed}
    return Delivery(service.reply(request), ResponseWriter(settings, names), body.stream, service.skipping(skipped))
