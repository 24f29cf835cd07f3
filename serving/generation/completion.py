"""Continuing plain text, or filling the gap between a prefix and a suffix."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.models.profile import Sampling
from inhouse.serving.chat import ContextFull, Delta, Message, Reply, Usage
from inhouse.serving.engines.protocol import End, Engine
from inhouse.serving.generation.stops import Stops
from inhouse.serving.generation.validation import CUT_OFF
from inhouse.serving.templates.template import ChatTemplate

PREFIX = "prefix"
SUFFIX = "suffix"
LAYOUTS = (
    ("<|fim_prefix|>", PREFIX, "<|fim_suffix|>", SUFFIX, "<|fim_middle|>"),
    ("<fim_prefix>", PREFIX, "<fim_suffix>", SUFFIX, "<fim_middle>"),
    ("<|code_prefix|>", PREFIX, "<|code_suffix|>", SUFFIX, "<|code_middle|>"),
    ("<\uff5cfim\u2581begin\uff5c>", PREFIX, "<\uff5cfim\u2581hole\uff5c>", SUFFIX, "<\uff5cfim\u2581end\uff5c>"),
    ("[SUFFIX]", SUFFIX, "[PREFIX]", PREFIX),
)
"""How models were trained to fill a gap. A model has the first one whose tokens are in its vocabulary."""
UNTRAINED = (SUFFIX, "\n\n", PREFIX)


@dataclass(frozen=True)
class Gap:
    prefix: str
    suffix: str
    sampling: Sampling
    max_tokens: int
    stop: tuple[str, ...] = ()


class Completer:
    def __init__(self, engine: Engine, model: ModelFile) -> None:
        self._engine = engine
        self._model = model
        self._template = ChatTemplate(model)
        known = {PREFIX, SUFFIX, *model.added_tokens}
        self._layout = next(filter(known.issuperset, LAYOUTS), UNTRAINED)

    async def complete(self, gap: Gap) -> AsyncGenerator[Delta | Reply]:
        ids = await self._engine.tokenize(self._pieces(gap))
        room = self._engine.context - len(ids) - 1
        if room < 1:
            raise ContextFull(f"The prompt takes {len(ids):,} of the context's {self._engine.context:,} tokens.")
        stops = Stops((*gap.stop, *self._end_of_gap(gap)))
        text = ""
        usage = Usage()
        fault = ""
        async with aclosing(self._engine.generate(ids, gap.sampling, min(room, gap.max_tokens))) as output:
            async for item in output:
                usage = item.usage
                if isinstance(item, End):
                    fault = CUT_OFF if item.cut_off else ""
                    piece = stops.finish()
                else:
                    piece = stops.feed(item.text)
                if piece:
                    text += piece
                    yield Delta(piece)
                if stops.found:
                    break
        yield Reply(Message("assistant", text), usage, fault, stopped_at=stops.found)

    def _pieces(self, gap: Gap) -> list[str]:
        """Return the prompt as pieces to tokenise.

        Without a suffix, added tokens count, since the client has rendered a template of its own.
        """
        bos = self._model.bos
        text = self._template.as_text
        parts = {PREFIX: text(gap.prefix), SUFFIX: text(gap.suffix)}
        pieces = [piece for part in self._layout for piece in parts.get(part, [part])] if gap.suffix else [gap.prefix]
        if not any(pieces):
            return [bos or "\n"]
        return [bos, *pieces] if self._model.adds_bos and not pieces[0].startswith(bos) else pieces

    def _end_of_gap(self, gap: Gap) -> list[str]:
        """Return the stop strings for a model that was not trained on gaps.

        It has filled one when it reaches the suffix's first line.
        """
        if self._layout != UNTRAINED:
            return []
        return [f"\n{line}" for line in gap.suffix.splitlines() if line.strip()][:1]
