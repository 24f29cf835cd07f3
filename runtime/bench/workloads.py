"""What is timed: reading a prompt, and each kind of reply that an agent's model writes."""

import random
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent.tools import builtin
from inhouse.models.profile import Sampling
from inhouse.runtime.provisioning.backends import LocalBackend
from inhouse.serving.chat import Message, Reply, Request
from inhouse.serving.engines.protocol import End

GREEDY = Sampling(temperature=0)
REPLY_TOKENS = 64
FEWEST_TOKENS = 8
CHARACTERS_PER_TOKEN = 4
FILE = '''\
import math

EARTH_RADIUS = 6371


def distance(start, end):
    """In kilometres, between two pairs of latitude and longitude."""
    north, east = (math.radians(b - a) for a, b in zip(start, end))
    squeeze = math.cos(math.radians(start[0])) * math.cos(math.radians(end[0]))
    half = math.sin(north / 2) ** 2 + squeeze * math.sin(east / 2) ** 2
    return 2 * EARTH_RADIUS * math.asin(math.sqrt(half))


def route_length(stops):
    return sum(distance(one, other) for one, other in zip(stops, stops[1:]))


def nearest(place, harbours):
    if not harbours:
        raise ValueError("there is no harbour to choose from")
    return min(harbours, key=lambda name: distance(place, harbours[name]))


def hours_at_sea(stops, knots=12):
    """Without the time that is spent in port."""
    return round(route_length(stops) / (knots * 1.852), 1)
'''


def _asking(question: str) -> Request:
    message = Message("user", f"voyage.py:\n```python\n{FILE}```\n\n{question}")
    return Request((message,), sampling=GREEDY, max_tokens=REPLY_TOKENS, effort="none")


REPLIES: Mapping[str, Request] = {
    "text": _asking("Leave the code aside, and tell the long history of navigation at sea."),
    "block": replace(_asking("Write a new, long program that plays chess."), code_block="python"),
    "call": replace(
        _asking("Write a long essay on the history of navigation at sea into essay.txt."),
        tools=(builtin.TOOLS["write"].schema,),
        must_call=True,
    ),
    "edit": replace(
        _asking("Change EARTH_RADIUS to 6378. Reply with the whole updated file."), code_block="python", max_tokens=256
    ),
}


@dataclass(frozen=True)
class Rate:
    per_second: float | None
    """The rate is None if the model wrote too little to tell."""
    tokens: int
    depth: int = 0
    """How many tokens came before them."""


async def reading(backend: LocalBackend, tokens: int, rounds: int) -> Rate:
    """Time the reading of a prompt, from the request to the first token, with nothing cached."""
    words = await backend.engine.tokenize([FILE])
    rates = []
    for _ in range(rounds):
        ids = random.choices(words, k=tokens)
        started = time.perf_counter()
        async for item in backend.engine.generate(ids, GREEDY, 1):
            if isinstance(item, End):
                rates.append(item.usage.new / (time.perf_counter() - started))
    return Rate(statistics.median(rates), tokens)


async def writing(backend: LocalBackend, kinds: Sequence[str], rounds: int, depth: int = 0) -> dict[str, Rate]:
    """Time each kind of reply by the clock, less the engine's time for the prompt.

    So rendering, the grammar and the daemon all count. About `depth` tokens of other code come before the question.
    """
    found = {}
    for kind in kinds:
        request = _after_code(REPLIES[kind], depth) if depth else REPLIES[kind]
        rates = []
        for _ in range(rounds):
            started = time.perf_counter()
            (usage,) = [item.usage async for item in backend.model.reply(request) if isinstance(item, Reply)]
            rates.append((usage.generated - 1) / max(1e-3, time.perf_counter() - started - usage.prompt_seconds))
        rate = statistics.median(rates) if usage.generated >= FEWEST_TOKENS else None
        found[kind] = Rate(rate, usage.generated, usage.prompt)
    return found


def _after_code(request: Request, tokens: int) -> Request:
    """Return the request with about so many tokens of code before it, as an agent has read after some steps."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = "".join(file.read_text(encoding="utf-8") for file in sources)[: tokens * CHARACTERS_PER_TOKEN]
    (message,) = request.messages
    return replace(request, messages=(replace(message, text=f"```python\n{code}\n```\n\n{message.text}"),))
