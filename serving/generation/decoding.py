"""Running the engine until a reply is complete, and correcting it where the model goes wrong."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from inhouse.serving.chat import Delta, Message, Request, Usage
from inhouse.serving.dialects import Dialect
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.engines.protocol import BrokeGrammar, Chunk, End, Engine
from inhouse.serving.generation.bare_calls import BareCalls
from inhouse.serving.generation.constraints import Thought, constraint, is_verbatim
from inhouse.serving.generation.passage import Passage
from inhouse.serving.generation.reply_stream import ReplyStream
from inhouse.serving.generation.surplus import Surplus
from inhouse.serving.generation.thinking import budget, is_overdue

CALL_REPORT_INTERVAL = 8
"""How many chunks pass between two reports that calls are being written."""


class Decoding:
    """The decoding of one reply, in a few passes.

    The first is as the model likes, the second follows a thought that we closed, and the last insists on an answer.
    A call that began wrongly is taken back and decoded again.
    """

    def __init__(
        self,
        engine: Engine,
        dialect: Dialect,
        marks: Marks,
        request: Request,
        prompt: list[int],
        thought: Thought,
        fixed: Sequence[int] = (),
    ) -> None:
        self._engine = engine
        self._dialect = dialect
        self._request = request
        self._prompt = prompt
        self._marks = marks
        self._thought = thought
        self._fixed = fixed
        verbatim = is_verbatim(request)
        bare = BareCalls(marks, request.callable, only_own=verbatim, any_code=request.code_begins_call)
        self._stream = ReplyStream(
            marks, thinking=thought == "open", calls=bool(request.callable), verbatim=verbatim, bare=bare
        )
        self._reasoning = Passage()
        self._text = Passage(request.stop if request.schema is None else ())
        self._written: list[Chunk] = []
        self._passes: list[Usage] = []
        self._thinking_tokens = 0
        """How many tokens of thought have been written."""
        self.cut_off = False
        self._misspelt_call = False
        self._is_out_of_time = False

    @property
    def ids(self) -> list[int]:
        """Return the prompt and the reply, as the engine has seen them."""
        return self._prompt + [token for chunk in self._written for token in chunk.ids]

    @property
    def message(self) -> Message:
        return Message("assistant", self._text.text, reasoning=self._reasoning.text)

    @property
    def calls(self) -> str:
        return self._stream.calls

    @property
    def stopped_at(self) -> str:
        return self._text.stopped_at

    @property
    def usage(self) -> Usage:
        """Return the usage of all passes together.

        A later pass reads the same prompt again, and that is not counted.
        """
        cached = min(next((usage.cached for usage in self._passes if usage.generated), 0), len(self._prompt))
        return replace(
            sum(self._passes, Usage()), cached=cached, new=len(self._prompt) - cached, thinking=self._thinking_tokens
        )

    async def run(self) -> AsyncGenerator[Delta]:
        stream = self._stream
        thought = self._thought
        insist = False
        tokens: int | None = budget(self._request, self._room())
        if not tokens and thought != "never":
            if stream.thinking:
                await self._close_thought()
            thought = "closed"
        self._stream.feed(self._request.start)
        if start := self._text.begin(self._request.start):
            yield Delta(start)
        while True:
            async with aclosing(self._pass(thought, insist, tokens)) as deltas:
                async for delta in deltas:
                    yield delta
            if self.cut_off or self.stopped_at or (insist and not self._lacks_opener()):
                break
            if stream.thinking or stream.call_in_thought:
                for delta in await self._wind_up():
                    yield delta
                await self._close_thought()
                insist = len(self._passes) > 1
            elif self._misspelt_call or self._lacks_opener():
                header = self._marks.header
                ending = header.after_answer if header and stream.call_in_text else ""
                await self._rewrite(stream.take_back_call(), ending)
                self._request = replace(self._request, must_call=True)
                insist = True
            elif stream.has_thought and not (stream.has_text or stream.calls):
                await self._close_thought()
                insist = True
            else:
                break
            thought = "closed"
            tokens = None if insist else 0
        for delta in self._shown(stream.finish()):
            yield delta
        if rest := self._text.finish():
            yield Delta(rest)

    async def _pass(self, thought: Thought, insist: bool, thinking_tokens: int | None) -> AsyncGenerator[Delta]:
        """Run the engine once, until the reply ends or has to be corrected."""
        stream = self._stream
        usage = Usage()
        room = self._room()
        self.cut_off = room <= 0
        self._misspelt_call = False
        if self.cut_off:
            return
        pass_constraint = await asyncio.to_thread(
            constraint, self._request, self._dialect, self._marks, thought, insist
        )
        output = self._engine.generate(self.ids, self._request.sampling, room, pass_constraint, self._fixed)
        parse = partial(self._dialect.parse, tools=self._request.callable)
        surplus = Surplus(self._marks, parse, cuts_repeats=self._request.cuts_repeats)
        started = 0.0
        try:
            async with aclosing(output):
                async for item in output:
                    usage = item.usage
                    if isinstance(item, End):
                        self.cut_off = item.cut_off
                        continue
                    if item.reading:
                        yield Delta("", reading=item.reading)
                        continue
                    self._written.append(item)
                    started = started or time.monotonic()
                    if stream.thinking:
                        self._thinking_tokens += len(item.ids)
                    for delta in self._shown(stream.feed(item.text)):
                        yield delta
                    if length := surplus.length(stream.calls):
                        stream.calls = stream.calls[:-length]
                        await self._rewrite(length, "")
                        break
                    if stream.calls and len(self._written) % CALL_REPORT_INTERVAL == 0:
                        yield Delta("", calling=self.usage.generated + usage.generated, call_text=stream.calls)
                    is_over_budget = False
                    if stream.thinking and thinking_tokens is not None:
                        is_late = is_overdue(self._request, usage.generated, time.monotonic() - started)
                        is_over_budget = is_late or usage.generated >= thinking_tokens
                    is_wrong = self._lacks_opener() or (stream.call_in_thought and not insist)
                    if self.stopped_at or is_over_budget or is_wrong:
                        self._is_out_of_time = is_over_budget and bool(thinking_tokens)
                        break
        except BrokeGrammar:
            self._misspelt_call = True
        self._passes.append(usage)

    def _lacks_opener(self) -> bool:
        """Return whether the model has begun a call that the grammar does not hold."""
        request = self._request
        return self._stream.call_without_opener and bool(request.callable) and not request.must_call

    async def _wind_up(self) -> list[Delta]:
        """End a thought that has used up its budget with the words that the model's makers advise."""
        if not (self._is_out_of_time and self._marks.out_of_time):
            return []
        self._is_out_of_time = False
        words = f"\n\n{self._marks.out_of_time}"
        await self._rewrite(0, words)
        return self._shown(self._stream.feed(words))

    async def _close_thought(self) -> None:
        """Take back what follows the thought's last word, and write its end."""
        await self._rewrite(self._stream.close_thought(), self._marks.closing)

    async def _rewrite(self, length: int, ending: str) -> None:
        """Put `ending` in the place of the last `length` characters."""
        removed = ""
        while len(removed) < length:
            removed = self._written.pop().text + removed
        if text := removed[: len(removed) - length] + ending:
            self._written.append(Chunk(text, tuple(await self._engine.tokenize([text]))))

    def _room(self) -> int:
        """Return how many more tokens the reply may have."""
        return min(self._request.max_tokens - self.usage.generated, self._engine.context - len(self.ids) - 1)

    def _shown(self, deltas: Sequence[Delta]) -> list[Delta]:
        """Add `deltas` to the text and the reasoning, and return the parts of them that are sure to stay."""
        shown = []
        for delta in deltas:
            passage = self._reasoning if delta.thinking else self._text
            if text := passage.feed(delta.text):
                shown.append(Delta(text, delta.thinking))
        return shown
