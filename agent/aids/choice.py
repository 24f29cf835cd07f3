"""Chooses each attempt's tactic from the profile's aids."""

import itertools
from collections.abc import Iterator, Sequence

from inhouse.agent.aids import brief
from inhouse.agent.aids.situation import Situation
from inhouse.agent.aids.strategies.answering import Answering
from inhouse.agent.aids.strategies.calling import Calling
from inhouse.agent.aids.strategies.fill import Fill
from inhouse.agent.aids.strategies.rewrite import Rewrite
from inhouse.agent.aids.strategies.through_server import ThroughServer, likeliest
from inhouse.agent.context.prompts import WITHOUT_TOOLS
from inhouse.agent.run.strategy import VARIED, Strategy
from inhouse.models.profile import Aid
from inhouse.serving.chat import Message

NEED_FIRST_CHECK = frozenset({Aid.BRIEF, Aid.GUARD_TESTS, Aid.STOP_ON_PASS, Aid.REWRITE, Aid.FILL})
NEED_GRAMMAR = frozenset({Aid.GROUND, Aid.REWRITE, Aid.FILL})
AFTER_FILLING = 3
"""Attempts that are kept for the other ways, in case more than a body is missing."""
SERVER_RETRIES = 2
PATIENCE = 10
"""Times a second more than the first check took."""


def attempts(situation: Situation) -> int:
    profile = situation.job.profile
    if Aid.STEER in situation.aids and situation.intent.kind == "filing" and not situation.job.check:
        return 1  # A sampled guess at what to move or delete does harm, and nothing would catch it.
    if situation.stub:
        return max(profile.attempts, profile.attempts_to_fill)
    return max(profile.attempts, profile.attempts_to_repair) if situation.to_repair else profile.attempts


def check_seconds(situation: Situation, attempt: int, timeouts: int) -> float:
    """A guessed body may never return, so its check is cut short. That is doubled each time, as it may be just slow."""
    usual = situation.job.check_seconds
    if not situation.failure or attempt > _fills(situation) or attempt >= attempts(situation):
        return usual
    return min(usual, PATIENCE * (1 + situation.failure.seconds) * (1 << timeouts))


def _fills(situation: Situation) -> int:
    return max(1, attempts(situation) - AFTER_FILLING) if situation.stub else 0


def resumed(situation: Situation, opening: Sequence[Message]) -> Strategy:
    """For an attempt that was cut short. One without tools has made its one edit, and is only checked."""
    if opening[0].text == WITHOUT_TOOLS:
        return Answering(situation.job, [])
    return Calling(situation, situation.job.profile.sampling)


def tactics(situation: Situation) -> Iterator[Strategy]:
    """Without end. A way that is tried again is sampled, as it would otherwise go just as before."""
    job, kind = situation.job, situation.intent.kind
    usual = job.profile.sampling
    again = usual if usual.temperature else VARIED
    if job.plans:
        yield Calling(situation, usual)
    if Aid.STEER in situation.aids and (served := likeliest(job)):
        yield ThroughServer(situation, usual, served)
        yield from itertools.repeat(ThroughServer(situation, again, served), SERVER_RETRIES)
    if Aid.ANSWER in situation.aids and situation.is_about_quotation:
        yield Answering(job, [])
    elif Aid.ANSWER in situation.aids and situation.is_question:
        shown = situation.excerpts(None)
        is_lookup = kind == "lookup" or any(excerpt.states_amount(job.task) for excerpt in shown)
        if is_lookup and (job.knows or (shown and all(excerpt.tells_all(job.task) for excerpt in shown))):
            yield Answering(job, shown)
    tried = set[tuple[str, ...]]()
    if situation.stub:
        for number in range(_fills(situation)):
            yield Fill(situation, again if number else usual, situation.stub, tried)
    # Without a failing check, nothing would tell a good guess from a bad one, or that a second file needs work.
    if not situation.failure and len(brief.named(job.task, situation.changes.originals)) <= 1:
        yield from (Rewrite(situation, usual, target) for target in situation.rewritable(None)[:1])
    targets = situation.to_repair
    # The last attempt has tools, since the remedy may be a new file or a command. It takes as long as all the others.
    rounds = max(1, attempts(situation) - _fills(situation) - 1)
    for number, target in enumerate(itertools.islice(itertools.cycle(targets), rounds)):
        yield Rewrite(situation, usual if number < len(targets) else again, target, tried)
    yield Calling(situation, usual)
    yield from itertools.repeat(Calling(situation, again))
