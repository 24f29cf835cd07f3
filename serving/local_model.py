"""A chat model made of an engine, the model's template and its dialect."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from inhouse.models.gguf_file import ModelFile
from inhouse.serving.chat import ContextFull, Delta, Message, Reply, Request, Tool, Usage
from inhouse.serving.dialects import dialect_of
from inhouse.serving.engine import BrokeGrammar, Constraint, End, Engine
from inhouse.serving.gbnf import Grammar, literal, none_of, text_without
from inhouse.serving.reply_stream import END_THINK, THINK, ReplyStream
from inhouse.serving.template import ChatTemplate
from inhouse.serving.validation import validated

LEAST_ROOM = 256
"""Tokens that a prompt must leave for the reply."""
REMEMBERED_TURNS = 64


@dataclass(frozen=True)
class _Turn:
    """A conversation up to and including a reply of ours, with the very tokens that the engine has seen."""

    tools: tuple[Tool, ...]
    messages: tuple[Message, ...]
    ids: list[int]


class LocalModel:
    constrained = True

    def __init__(self, engine: Engine, model: ModelFile) -> None:
        self._engine = engine
        self._template = ChatTemplate(model)
        self._dialect = dialect_of(self._template)
        self._turns: list[_Turn] = []

    async def reply(self, request: Request) -> AsyncGenerator[Delta | Reply]:
        prompt, thinking = await self.prompt(request)
        constraint = self._constraint(request)
        if thinking and constraint and constraint.opener is None:  # Its first token is already part of the answer.
            prompt, thinking = prompt + await self._engine.tokenize([f"\n{END_THINK}\n\n"]), False
        room = self._engine.context - len(prompt) - 1
        if room < min(LEAST_ROOM, request.max_tokens):
            raise ContextFull(f"The prompt takes {len(prompt):,} of the context's {self._engine.context:,} tokens.")
        stream, ids = ReplyStream(self._dialect.OPENER, thinking=thinking), list(prompt)
        limit, end = min(room, request.max_tokens), End(Usage(), cut_off=False)
        try:
            async with aclosing(self._engine.generate(prompt, request.sampling, limit, constraint)) as output:
                async for item in output:
                    if isinstance(item, End):
                        end = item
                        continue
                    ids += item.ids
                    for delta in stream.feed(item.text):
                        yield delta
        except BrokeGrammar:
            stream.calls = self._dialect.OPENER  # Parses as the malformed call that it was.
        for delta in stream.finish():
            yield delta
        message = Message("assistant", stream.text.strip(), reasoning=stream.reasoning.strip())
        reply = validated(
            request, message, lambda: self._dialect.parse(stream.calls, request.tools), end.usage, end.cut_off
        )
        if not reply.fault:
            turn = _Turn(request.tools, (*request.messages, reply.message), ids)
            self._turns = [turn, *self._turns[:REMEMBERED_TURNS]]
        yield reply

    async def prompt(self, request: Request) -> tuple[list[int], bool]:
        """The prompt's tokens, and whether it ends inside a thought.

        A conversation that continues one of our replies keeps its tokens and gains only what is new. Rendering and
        tokenising it afresh could differ from what the model wrote, and cost the engine its cache.
        """
        for turn in self._turns:
            known = len(turn.messages)
            if turn.tools == request.tools and turn.messages == request.messages[:known]:
                ids = turn.ids
                pieces = self._template.after_reply(self._dialect.present(request.messages[known:], ())[0])
                break
        else:
            ids, pieces = [], self._template.whole(*self._dialect.present(request.messages, request.tools))
        return ids + await self._engine.tokenize(pieces), pieces[-1].rstrip().endswith(THINK)

    def _constraint(self, request: Request) -> Constraint | None:
        opener = self._dialect.OPENER
        if request.code_block is not None:
            # A model whose next token joins the third backtick to a line break is held to two, and must still end.
            start, end = f"```{request.code_block}\n", "\n``"
            return Constraint(Grammar().text(f'{literal(start)} {text_without(end)} {literal(end)} "`"?'))
        if not request.tools:
            return None
        if not request.callable:
            return Constraint(Grammar().text(f"{none_of(opener[0] + '[{')} {text_without(opener)}"))
        grammar = self._dialect.grammar(request.callable, request.parallel_calls, request.must_call)
        return Constraint(grammar, None if request.must_call else opener)
