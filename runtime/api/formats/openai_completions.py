"""OpenAI's /v1/completions, which editors use for autocomplete."""

from collections.abc import Iterator

from fastapi import APIRouter

from inhouse.runtime.api.bodies import TokenLimit, listed
from inhouse.runtime.api.delivery import Delivery, Event
from inhouse.runtime.api.errors import unsupported
from inhouse.runtime.api.formats.openai_chat import ChatWriter, OpenAiBody
from inhouse.runtime.api.service import Served
from inhouse.serving.chat import Delta, Reply
from inhouse.serving.generation.completion import Gap
from inhouse.serving.wire import Json

router = APIRouter()
DEFAULT_MAX_TOKENS = 16


class CompletionBody(OpenAiBody):
    prompt: str | list[str]
    suffix: str = ""
    max_tokens: TokenLimit = DEFAULT_MAX_TOKENS
    echo: bool = False
    best_of: int = 1


@router.post("/v1/completions")
async def completions(body: CompletionBody, service: Served) -> Delivery:
    service.require(body.model)
    body.refuse("n", "logprobs", "logit_bias", "echo", "best_of")
    prompts = listed(body.prompt)
    if len(prompts) != 1:
        raise unsupported(f"A list of {len(prompts)} prompts", "Send one in each request.")
    sampling = body.sampling(service.profile.sampling)
    gap = Gap(prompts[0], body.suffix, sampling, body.max_tokens or service.context, listed(body.stop))
    return Delivery(service.reply(gap), CompletionWriter(service.name, body), body.stream)


class CompletionWriter(ChatWriter):
    PREFIX = "cmpl"
    WHOLE = "text_completion"
    CHUNK = "text_completion"

    def start(self) -> Iterator[Event]:
        return iter(())

    def delta(self, delta: Delta) -> Iterator[Event]:
        yield self._chunk({"text": delta.text})

    def _whole(self, reply: Reply) -> Json:
        return {"text": reply.message.text}

    def _nothing(self) -> Json:
        return {"text": ""}
