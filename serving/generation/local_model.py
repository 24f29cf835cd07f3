"""A chat model made of an engine, the model's template and its dialect."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.serving.chat import Call, ContextFull, Delta, Message, Reply, Request
from inhouse.serving.dialects import STUB, can_think, dialect_of, marks_of
from inhouse.serving.engines.protocol import Engine
from inhouse.serving.generation.call_drafts import DraftReader
from inhouse.serving.generation.constraints import Thought
from inhouse.serving.generation.decoding import Decoding
from inhouse.serving.generation.image_pieces import with_images, with_stand_ins
from inhouse.serving.generation.thinking import effort_of, with_room_to_think
from inhouse.serving.generation.token_prefix import Turn, Turns
from inhouse.serving.generation.validation import validated
from inhouse.serving.images import without_images
from inhouse.serving.sequences import common_prefix_length
from inhouse.serving.templates.repairs import with_one_system
from inhouse.serving.templates.template import ChatTemplate, Unrenderable

LEAST_ROOM = 256
"""How many tokens a prompt must leave for the reply."""


class LocalModel:
    constrained = True

    def __init__(self, engine: Engine, model: ModelFile, out_of_time: str = "") -> None:
        """`out_of_time` is the sentence with which a thought is ended that has used up its budget."""
        self._engine = engine
        self._template = ChatTemplate(model)
        self._dialect = dialect_of(self._template)
        self._marks = replace(marks_of(self._template, self._dialect), out_of_time=out_of_time)
        self.thinks = can_think(self._template, self._marks)
        self.drafts = DraftReader(self._template, self._dialect)
        self._turns = Turns()

    @property
    def context(self) -> int:
        return self._engine.context

    @property
    def sees(self) -> bool:
        return self._engine.sees

    async def reply(self, request: Request) -> AsyncGenerator[Delta | Reply]:
        request = self._as_seen(request)
        prompt, thought = await self.prompt(request)
        if request.start and (thought != "never" or self._marks.header):
            request = replace(request, begun="", stop=(), max_tokens=request.max_tokens + len(request.begun))
        elif request.start:
            prompt += await self._engine.tokenize(self._template.as_text(request.start))
        if self._engine.context - len(prompt) - 1 < min(LEAST_ROOM, request.max_tokens):
            raise ContextFull(f"The prompt takes {len(prompt):,} of the context's {self._engine.context:,} tokens.")
        if thought != "never":
            request = with_room_to_think(request)
        decoding = Decoding(
            self._engine, self._dialect, self._marks, request, prompt, thought, await self._fixed(request, prompt)
        )
        async with aclosing(decoding.run()) as deltas:
            async for delta in deltas:
                yield delta
        message = decoding.message
        usage = decoding.usage
        if request.fixed and request.counts_reread:
            usage = replace(usage, reread=max(0, self._turns.seen_of(prompt) - usage.cached))
        if decoding.stopped_at:
            yield Reply(message, usage, stopped_at=decoding.stopped_at)
            return
        read_calls = partial(self._dialect.parse, decoding.calls, request.callable)
        reply = await asyncio.to_thread(validated, request, message, read_calls, usage, decoding.cut_off)
        if not reply.fault:
            has_last_tag = bool(self._marks.last_tag) and decoding.calls.rstrip().endswith(self._marks.last_tag)
            self._turns.add(Turn(request, reply.message, decoding.ids, has_last_tag))
        elif decoding.calls:
            yield Delta("", calling=usage.generated, call_text=decoding.calls)
        # A model that writes its own ids repeats them, and clients need each to be new.
        calls = tuple(Call(call.name, call.arguments) for call in reply.message.calls)
        yield replace(reply, message=replace(reply.message, calls=calls))

    async def prompt(self, request: Request) -> tuple[list[int], Thought]:
        """Return the prompt's tokens, and the state in which it leaves the model's thinking.

        A conversation that continues one of our replies keeps its tokens and gains only what is new. Rendering and
        tokenising it afresh could differ from what the model wrote, and cost the engine its cache.
        """
        if not request.messages:
            raise Unrenderable("There are no messages to reply to.", "Send at least one.")
        request = self._as_seen(request)
        turn = self._turns.continued_by(request)
        pieces = await asyncio.to_thread(self._after, turn, request) if turn else []
        if turn and pieces:
            known = turn.ids
        else:
            known = []
            pieces = await asyncio.to_thread(self._whole, request.messages, request)
        ids = known + await self._tokenize(pieces, request)
        if pieces[-1].rstrip().endswith(self._marks.think):
            return ids, "open"
        return ids, "possible" if self.thinks else "never"

    def _as_seen(self, request: Request) -> Request:
        return request if self.sees else replace(request, messages=without_images(request.messages))

    async def _tokenize(self, pieces: Sequence[str], request: Request) -> list[int]:
        return await self._engine.tokenize(await asyncio.to_thread(with_images, pieces, request))

    def _whole(self, messages: Sequence[Message], request: Request) -> list[str]:
        shown = self._dialect.present(with_one_system(with_stand_ins(messages)), request.tools)
        return self._template.whole(*shown, effort_of(request))

    async def _fixed(self, request: Request, prompt: list[int]) -> list[int]:
        """Return where the system text and the tools end in `prompt`, and where all its fixed messages do."""
        if not request.fixed or self._turns.continued_by(request):
            return []
        ends = []
        for count in sorted({1, request.fixed}):
            pieces = await asyncio.to_thread(self._whole, [*request.messages[:count], Message("user", "?")], request)
            ends.append(common_prefix_length(await self._tokenize(pieces, request), prompt))
        return ends

    def _after(self, turn: Turn, request: Request) -> list[str]:
        """Return the pieces of the prompt that follow the model's last token.

        The new messages are rendered behind a stub history, because some templates rewrite old turns at each new one.
        """
        stub = _outline(turn.reply)
        marks = [STUB]
        if stub.calls:
            stub = replace(stub, calls=(*stub.calls[:-1], replace(stub.calls[-1], arguments={"key": STUB})))
            marks += self._marks.closers
        else:
            stub = Message("assistant", STUB)
        if turn.has_last_tag:
            marks.append(self._marks.last_tag)
        history = map(_outline, turn.request.messages) if self._marks.numbers_calls else [Message("user", "?")]
        new_messages = with_stand_ins(turn.new_messages(request))
        messages, _ = self._dialect.present(with_one_system([*history, stub, *new_messages]), ())
        return self._template.after(marks, messages, effort_of(request))


def _outline(message: Message) -> Message:
    """Return the message without its words, its thought and its calls' arguments."""
    calls = tuple(replace(call, arguments={}) for call in message.calls)
    return replace(message, text="" if calls else "?", reasoning="", calls=calls)
