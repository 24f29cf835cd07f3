"""Proving that an engine obeys grammars. One that took a grammar and ignored it would fail only now and then."""

from contextlib import aclosing

from inhouse.hardware.errors import Problem
from inhouse.models.profile import Sampling
from inhouse.serving.engines.protocol import Chunk, Constraint, Engine
from inhouse.serving.grammar.gbnf import Grammar, literal

PROMPT = "1, 2,"
UNLIKELY = "zq"


async def require_grammars(engine: Engine) -> None:
    constraint = Constraint(Grammar().text(literal(UNLIKELY)))
    output = engine.generate(await engine.tokenize([PROMPT]), Sampling(temperature=0), len(UNLIKELY) + 1, constraint)
    async with aclosing(output):
        text = "".join([item.text async for item in output if isinstance(item, Chunk)])
    if text != UNLIKELY:
        raise Problem(
            f"The engine ignores grammars: held to {UNLIKELY!r}, it wrote {text!r}.",
            "If this is your own llama-server, update it, or take it off PATH to have inhouse build the pinned one.",
        )
