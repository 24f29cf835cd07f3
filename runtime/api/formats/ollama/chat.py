"""Ollama's /api/chat and /api/generate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal

from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import BeforeValidator, Field

from inhouse.runtime.api import bodies
from inhouse.runtime.api.bodies import BodyModel, JsonObject, SamplingOptions
from inhouse.runtime.api.errors import unsupported
from inhouse.runtime.api.formats.ollama.output import GenerateWriter, LineDelivery, OllamaWriter
from inhouse.runtime.api.formats.ollama.routing import ollama_router
from inhouse.runtime.api.formats.openai_chat import FunctionWrapper, PastCall
from inhouse.runtime.api.history import ContentReader, History, Part
from inhouse.runtime.api.service import Served, Service
from inhouse.serving.chat import Message, Request, Tool
from inhouse.serving.generation.completion import Gap

router = ollama_router()
NO_TIME = (0, "0", "0s", "0m")


class Options(SamplingOptions):
    """Options that concern the launch, such as num_ctx, are ignored: the plan decides those."""

    seed: Annotated[int | None, BeforeValidator(lambda seed: None if seed == -1 else seed)] = None
    num_predict: int = 0
    stop: bodies.Stop | bodies.StopList = ""

    def max_tokens(self, service: Service) -> int:
        return self.num_predict if self.num_predict > 0 else service.context


class OllamaMessage(BodyModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    thinking: str = ""
    images: list[str] = Field(default_factory=list)
    tool_calls: list[PastCall] = Field(default_factory=list)
    tool_name: str = ""
    tool_call_id: str = ""

    @cached_property
    def parts(self) -> list[Part]:
        return [Part(type="text", text=self.content), *(Part(type="image", image_url=data) for data in self.images)]

    def inner(self, reader: ContentReader) -> Iterator[Message]:
        calls = tuple(call.inner() for call in self.tool_calls)
        yield reader.message(Message(self.role, "", calls, self.thinking, self.tool_call_id), self.parts)


class OllamaBody(BodyModel):
    model: str
    stream: bool = True
    format: Literal["", "json"] | JsonObject = ""
    think: bool | bodies.EffortName | None = None
    options: Options = Options()
    keep_alive: Any = None
    logprobs: Any = None

    async def request(self, service: Service, system: str, messages: Sequence[OllamaMessage]) -> Request:
        self.refuse("logprobs")
        think = self.think
        return replace(
            await service.conversation(system, messages),
            sampling=self.options.sampling(service.profile.sampling),
            max_tokens=self.options.max_tokens(service),
            schema={"type": "object"} if self.format == "json" else self.format or None,
            stop=bodies.listed(self.options.stop),
            effort=bodies.EFFORTS[think]
            if isinstance(think, str)
            else bodies.effort_for(think, service.profile.effort),
        )


class OllamaChatBody(OllamaBody):
    messages: History[list[OllamaMessage]] = Field(default_factory=list)
    tools: list[FunctionWrapper] = Field(default_factory=list)


class GenerateBody(OllamaBody):
    prompt: str = ""
    suffix: str = ""
    system: str = ""
    raw: bool = False
    images: list[str] = Field(default_factory=list)
    template: Any = None
    context: Any = None


@router.post("/chat")
async def chat(body: OllamaChatBody, service: Served) -> Response:
    service.require(body.model)
    writer = OllamaWriter(body.model)
    if not body.messages:
        return await _load(body, service, writer)
    _link_results(body.messages)
    functions = [tool.unwrapped() for tool in body.tools]
    tools = [Tool(function.name, function.description, function.parameters) for function in functions]
    request = bodies.with_tools(await body.request(service, "", body.messages), tools, "auto")
    return LineDelivery(service.reply(request), writer, body.stream)


@router.post("/generate")
async def generate(body: GenerateBody, service: Served) -> Response:
    service.require(body.model)
    body.refuse("template", "context", "logprobs")
    writer = GenerateWriter(body.model)
    if not (body.prompt or body.suffix or body.images):
        return await _load(body, service, writer)
    request: Request | Gap
    if body.raw or body.suffix:
        if body.format or body.images:
            raise unsupported("A format or an image together with raw or suffix")
        options = body.options
        sampling = options.sampling(service.profile.sampling)
        request = Gap(body.prompt, body.suffix, sampling, options.max_tokens(service), bodies.listed(options.stop))
    else:
        request = await body.request(
            service, body.system, [OllamaMessage(role="user", content=body.prompt, images=body.images)]
        )
    return LineDelivery(service.reply(request), writer, body.stream)


async def _load(body: OllamaBody, service: Service, writer: OllamaWriter) -> Response:
    """Load the model, which is what a request without a prompt asks for."""
    if body.keep_alive in NO_TIME:
        raise unsupported("Unloading a model through the API", "On the server, run: inhouse stop")
    with service.place():
        await service.engine.tokenize([""])
    return JSONResponse(writer.loaded())


def _link_results(messages: Sequence[OllamaMessage]) -> None:
    """Give ids to calls and results that have none. A result then answers the first open call of its tool.

    The ids follow from the position, so that they are the same in the next request.
    """
    unanswered: list[PastCall] = []
    for position, message in enumerate(messages):
        if message.role == "assistant":
            unanswered = list(message.tool_calls)
            for number, call in enumerate(unanswered):
                call.id = call.id or f"call-{position}-{number}"
        elif message.role == "tool" and unanswered:
            by_id = [call for call in unanswered if call.id == message.tool_call_id]
            by_name = [call for call in unanswered if call.function.name == message.tool_name]
            answered = (by_id or by_name or unanswered)[0]
            unanswered.remove(answered)
            message.tool_call_id = answered.id
