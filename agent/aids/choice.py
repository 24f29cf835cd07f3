"""Choosing each attempt's strategy from the profile's aids. This is the only way into the folder."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inhouse.agent.aids.situation import Situation
from inhouse.agent.aids.strategies.answering import Answering
from inhouse.agent.aids.strategies.calling import Calling
from inhouse.agent.aids.strategies.fill import Fill
from inhouse.agent.aids.strategies.rewrite import Rewrite
from inhouse.agent.aids.strategies.through_server import ThroughServer, likeliest
from inhouse.agent.context.prompts import WITHOUT_TOOLS, Briefing
from inhouse.agent.run.strategy import StartingPoint, Strategies, Strategy, for_retry
from inhouse.agent.text.file_names import named
from inhouse.models.profile import Aid
from inhouse.serving.chat import Message

NEED_FIRST_CHECK = frozenset({Aid.BRIEF, Aid.STOP_ON_PASS, Aid.REWRITE, Aid.FILL})
NEED_GRAMMAR = frozenset({Aid.REWRITE, Aid.FILL})
AFTER_FILLING = 3
"""How many attempts are kept for the other ways, in case more than a body is missing."""
SERVER_RETRIES = 2
PATIENCE = 10
"""The check of a guessed body may take this many times as long as the first check, plus a second, did."""


async def aided_strategies(start: StartingPoint) -> Strategies:
    aids = start.actor.profile.aids
    if not start.actor.model.constrained:
        aids -= NEED_GRAMMAR
    first = await start.first_check() if aids & NEED_FIRST_CHECK else None
    failure = first if first and not first.passed else None
    return AidedStrategies(Situation(start, aids, failure))


@dataclass(frozen=True)
class AidedStrategies:
    situation: Situation

    @functools.cached_property
    def attempts(self) -> int:
        situation = self.situation
        profile = situation.profile
        if Aid.STEER in situation.aids and situation.intent.kind == "filing" and not situation.task.check:
            return 1  # A sampled guess at what to move or delete does harm, and nothing would catch it.
        if situation.stub:
            return max(profile.attempts, profile.attempts_to_fill)
        if situation.to_repair:
            return max(profile.attempts, profile.attempts_to_repair)
        return profile.attempts

    def subjects(self) -> Iterator[str]:
        return self.situation.subjects

    def check_seconds(self, attempt: int, timeouts: int) -> float:
        """Cut short the check of a guessed body, which may never return. Each timeout doubles its time."""
        usual = self.situation.task.check_seconds
        failure = self.situation.failure
        if not failure or attempt > self._fills or attempt >= self.attempts:
            return usual
        return min(usual, PATIENCE * (1 + failure.seconds) * (1 << timeouts))

    def resumed(self, briefing: Briefing, opening: Sequence[Message]) -> Strategy:
        if opening[0].text == WITHOUT_TOOLS:  # It has made its one edit, and is only checked.
            return Answering(self.situation, briefing, [])
        return Calling(self.situation, briefing, self.situation.profile.sampling)

    def in_order(self, briefing: Briefing) -> Iterator[Strategy]:
        situation = self.situation
        usual = situation.profile.sampling
        if situation.task.plans:
            yield Calling(situation, briefing, usual)
        yield from self._through_server(briefing)
        yield from self._answers(briefing)
        yield from self._rewrites(briefing)
        yield Calling(situation, briefing, usual)
        yield from itertools.repeat(Calling(situation, briefing, for_retry(usual)))

    @property
    def _fills(self) -> int:
        """How many attempts go to guessing a function's body."""
        return max(1, self.attempts - AFTER_FILLING) if self.situation.stub else 0

    def _through_server(self, briefing: Briefing) -> Iterator[Strategy]:
        situation = self.situation
        usual = situation.profile.sampling
        tools = likeliest(situation.task.text, situation.start.tools) if Aid.STEER in situation.aids else ()
        if tools:
            yield ThroughServer(situation, briefing, usual, tools)
            yield from itertools.repeat(ThroughServer(situation, briefing, for_retry(usual), tools), SERVER_RETRIES)

    def _answers(self, briefing: Briefing) -> Iterator[Strategy]:
        situation = self.situation
        question = situation.task.text
        if Aid.ANSWER not in situation.aids:
            return
        if situation.is_about_quotation:
            yield Answering(situation, briefing, [])
        elif situation.is_question:
            shown = situation.excerpts(None)
            is_lookup = situation.intent.kind == "lookup" or any(excerpt.states_amount(question) for excerpt in shown)
            is_all_shown = bool(shown) and all(excerpt.tells_all(question) for excerpt in shown)
            if is_lookup and (briefing.has_close_fact or is_all_shown):
                yield Answering(situation, briefing, shown)

    def _rewrites(self, briefing: Briefing) -> Iterator[Strategy]:
        situation = self.situation
        usual = situation.profile.sampling
        again = for_retry(usual)
        tried = set[tuple[str, ...]]()
        if situation.stub:
            for number in range(self._fills):
                yield Fill(situation, briefing, again if number else usual, situation.stub, tried)
        # Without a failing check, nothing would tell a good guess from a bad one, or that a second file needs work.
        if not situation.failure and len(named(situation.task.text, situation.changes.originals)) <= 1:
            for target in situation.rewritable(None)[:1]:
                yield Rewrite(situation, briefing, usual, target)
        targets = situation.to_repair
        # The last attempt has tools, since the remedy may be a new file or a command. It takes as long as all others.
        rounds = max(1, self.attempts - self._fills - 1)
        for number, target in enumerate(itertools.islice(itertools.cycle(targets), rounds)):
            yield Rewrite(situation, briefing, usual if number < len(targets) else again, target, tried)
