"""Proving that an engine obeys grammars and computes correctly. One that does not may still start and answer."""

from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.models.profile import Sampling
from inhouse.serving.engines.protocol import Chunk, Constraint, Engine
from inhouse.serving.grammar.gbnf import Grammar, literal

PROMPT = "1, 2,"
UNLIKELY = "zq"
QUESTION = "1, 2, 3, 4, 5, 6, 7,"
ANSWER = "8,"
ANSWER_TOKENS = 4


@dataclass(frozen=True)
class FirstLoad:
    """What it takes to ask a model a question with a known answer, the first time that a build loads it."""

    start: str
    """The token with which the model's prompts begin, if any."""
    record: Path
    """The file that exists once the answer has been right."""


async def require_grammars(engine: Engine) -> None:
    constraint = Constraint(Grammar().text(literal(UNLIKELY)))
    text = await _continued(engine, PROMPT, len(UNLIKELY) + 1, constraint)
    if text != UNLIKELY:
        raise Problem(
            f"The engine ignores grammars: held to {UNLIKELY!r}, it wrote {text!r}.",
            "If this is your own llama-server, update it, or take it off PATH to have inhouse build the pinned one.",
        )


async def wrong_answer(engine: Engine, start: str) -> str:
    """Have the model count on, and return a sentence about what it wrote if that is wrong, or else ""."""
    text = await _continued(engine, start + QUESTION, ANSWER_TOKENS)
    return "" if text.lstrip().startswith(ANSWER) else f"Asked to go on from {QUESTION!r}, it wrote {text!r}."


async def nonsense(engine: Engine, title: str, first: FirstLoad) -> str:
    """Return a warning if the engine writes nonsense, or else "". Once it has answered rightly, it is not asked again.

    It is only a warning, since a sound model may have been trained out of continuing plain text.
    """
    if first.record.exists():
        return ""
    if wrong := await wrong_answer(engine, first.start):
        return (
            f"{title} may be writing nonsense. {wrong} If its replies make no sense either, this build cannot run this "
            "file: try another quantisation, another --backend for inhouse engines install, or a newer build."
        )
    with suppress(OSError):
        first.record.parent.mkdir(parents=True, exist_ok=True)
        first.record.touch()
    return ""


async def _continued(engine: Engine, prompt: str, tokens: int, constraint: Constraint | None = None) -> str:
    output = engine.generate(await engine.tokenize([prompt]), Sampling(temperature=0), tokens, constraint)
    async with aclosing(output):
        return "".join([item.text async for item in output if isinstance(item, Chunk)])
