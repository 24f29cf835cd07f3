"""The size of an endpoint's context: as the user gives it, as the server states it, and as its counts betray it."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

import httpx2

from inhouse.serving.chat import ContextFull
from inhouse.serving.endpoint.body import encoded
from inhouse.serving.wire import Json

LISTINGS = ("models", "../props", "../api/ps", "../api/v0/models")
"""Where the size is stated: by vLLM and llama-server, by an older llama-server, by Ollama, and by LM Studio."""
SIZE_KEYS = ("max_model_len", "n_ctx", "loaded_context_length", "context_length", "context_window")
SIZE_IN_REFUSAL = re.compile(r'(?:context (?:length|size|window) (?:is |of only |of |\()|n_ctx"?: ?)(\d{4,8})\b')
ASKING_SECONDS = 5
LEAST_ROOM = 256
"""How many tokens a prompt must leave for the reply."""
ENOUGH_FOR_WORK = 16000
LEAST_TELLING_COUNT = 1500
"""No server cuts a prompt this short, so a lower count that stands still is just not a true count."""
LEAST_TELLING_WORDS = 40
LEAST_TELLING_BYTES = 4000
REMEDY = (
    "Give it 32,768 or more: OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama-server, --max-model-len for vLLM, or the "
    "model's context length in LM Studio."
)


class ContextSize:
    def __init__(self, client: httpx2.AsyncClient, model: str, given: int | None, tell: Callable[[str], None]) -> None:
        self._client = client
        self._model = model
        self._given = given
        self._tell = tell
        self._found: int | None = None
        self._tokens_per_byte = 0.25
        self._largest_count = 0
        self._last: tuple[Json, int] | None = None
        """The last body that the server read whole, and its count of it."""

    @property
    def tokens(self) -> int | None:
        return min(filter(None, (self._given, self._found)), default=None)

    async def ask_server(self) -> None:
        """Look the size up, unless it is known. A server that does not say is no fault."""
        for path in LISTINGS:
            if self._found:
                return
            with contextlib.suppress(httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError):
                response = await self._client.get(self._client.base_url.join(path), timeout=ASKING_SECONDS)
                if size := _stated(response.raise_for_status().json(), self._model, serves_any_name=path == "models"):
                    self._adopt(size)

    def require_room(self, body: Json) -> None:
        """Raise ContextFull if the prompt seems too long, before the server can refuse or cut it."""
        estimate = round(_bytes(body) * self._tokens_per_byte)
        if self.tokens and estimate > self.tokens - LEAST_ROOM:
            reason = f"The prompt takes about {estimate:,} of the endpoint's {self.tokens:,} tokens."
            is_too_small = self.tokens == self._found and self.tokens < ENOUGH_FOR_WORK
            raise ContextFull(f"{reason} {REMEDY}" if is_too_small else reason)

    def learn_from_refusal(self, text: str) -> None:
        if stated := SIZE_IN_REFUSAL.search(text):
            self._adopt(int(stated[1]))

    def learn_from_count(self, body: Json, count: int) -> None:
        """Take in the server's count of a prompt. Raise ContextFull if it shows that the prompt was cut."""
        self._largest_count = max(self._largest_count, count)
        if count and self._largest_count >= LEAST_TELLING_COUNT and count < self._least_count(body):
            self._found = self._largest_count
            self._last = None
            self._tokens_per_byte = max(self._tokens_per_byte, self._found / _bytes(body))
            reason = f"The endpoint silently cuts the prompt: it has read at most {self._found:,} tokens of one."
            self._tell(f"{reason} inhouse now keeps within that. {REMEDY}")
            raise ContextFull(reason)
        if count and _bytes(body) >= LEAST_TELLING_BYTES:
            self._last = (body, count)
            self._tokens_per_byte = count / _bytes(body)

    def _least_count(self, body: Json) -> int:
        """Return a number of tokens that the whole prompt surely has, which is one for every two words.

        A prompt that continues the last one has all of that one's tokens too, but for reasoning that a template drops.
        """
        messages = body["messages"]
        least = _words(messages) // 2
        if not self._last:
            return least
        last, last_count = self._last
        added = messages[len(last["messages"]) :]
        has_same_tools = all(body.get(name) == last.get(name) for name in ("tools", "tool_choice"))
        continues = has_same_tools and messages[: len(last["messages"])] == last["messages"]
        if not continues or _words(added) < LEAST_TELLING_WORDS:
            return least
        droppable = sum(len(encoded(each.get("reasoning") or each.get("reasoning_content") or "")) for each in messages)
        if not any(message["role"] == "user" for message in added):
            droppable = 0
        return max(least, last_count - droppable + _words(added) // 2)

    def _adopt(self, size: int) -> None:
        if size != self._found and size < max(ENOUGH_FOR_WORK, self._given or 0):
            self._tell(f"The endpoint has a context of only {size:,} tokens. {REMEDY}")
        self._found = size


def _stated(listing: Json, model: str, *, serves_any_name: bool) -> int | None:
    """Return the size that a listing gives for the model. llama-server has one model, whatever name it is sent."""
    entries = listing.get("data") or listing.get("models") or []
    names = (model, f"{model}:latest")
    own = [entry for entry in entries if (entry.get("id") or entry.get("name")) in names]
    if not own and serves_any_name and len(entries) == 1:
        own = entries
    places: list[Any] = [*own, *(entry.get("meta") for entry in own), listing.get("default_generation_settings")]
    sizes = (place.get(key) for place in places if isinstance(place, dict) for key in SIZE_KEYS)
    return next((size for size in sizes if isinstance(size, int) and size > LEAST_ROOM), None)


def _bytes(body: Json) -> int:
    return len(encoded([body["messages"], body.get("tools")]))


def _words(messages: list[Json]) -> int:
    return sum(len(message["content"].split()) for message in messages)
