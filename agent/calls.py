"""Running the calls of one reply: reads side by side, and all others in order, each between two checkpoints."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from inhouse.agent import tools
from inhouse.agent.changes import Changes
from inhouse.agent.events import Event, ToolFinished
from inhouse.agent.limits import REPEATED, Circles, LimitReached, Limits, calls_left
from inhouse.agent.tools.bench import Bench
from inhouse.serving.chat import Call

AT_ONCE = 8


@dataclass
class Caller:
    bench: Bench
    changes: Changes
    limits: Limits
    events: Sequence[Event]
    record: Callable[[Event], None]
    on_write: Callable[[], None]
    """Called when a file may have changed, be it one that checkpoints do not watch."""
    circles: Circles = field(default_factory=Circles)

    async def run(self, calls: Sequence[Call], objection: str) -> bool:
        """Run `calls` unless there is an objection, and say whether they changed a file."""
        changed = False
        for reads, group in itertools.groupby(calls, lambda call: tools.is_reader(self.bench, call.name)):
            while batch := list(itertools.islice(group, AT_ONCE if reads else 1)):
                left = calls_left(self.limits, self.events)
                # Outside any step, so that what the user edits while being asked stays the user's.
                admitted = [(call, objection or await tools.refusal(self.bench, call)) for call in batch[:left]]
                for result in await asyncio.gather(*(self._result(*each, bool(objection)) for each in admitted)):
                    self.record(result)
                    changed |= bool(result.changed)
                if batch[left:]:
                    raise LimitReached(self.limits.calls, "calls")
        return changed

    async def _result(self, call: Call, refusal: str, is_flawed: bool) -> ToolFinished:
        acts, circles = not (refusal or tools.is_harmless(self.bench, call.name) or call.name == "replan"), self.circles
        with self.changes.step("call") if acts else contextlib.nullcontext():
            state = self.changes.state()
            repeated = circles.repeats(call, state) and call.name not in tools.WAITERS
            circles.add(call, state)
            if acts and call.name not in tools.WRITERS:
                self.on_write()
            output, failed = (refusal, True) if refusal else await tools.perform(self.bench, call)
            if call.name in tools.WRITERS and not failed:
                self.on_write()
        if call.name in self.bench.plugins:
            repeated &= circles.gives_again(call, output)
        missed = call.name in tools.WRITERS and not refusal  # The model could not have known of a rule.
        in_vain = failed and (call.name != "bash" or bool(refusal)) and (circles.fails_again(output) or missed)
        circles.score(wasted=repeated or is_flawed or in_vain)
        notice = f"\n{REPEATED}" if repeated and not refusal else ""
        return ToolFinished(call, output + notice, failed, self.changes.just_changed if acts else ())
