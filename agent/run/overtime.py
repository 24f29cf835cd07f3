"""Going on past a limit, if the user agrees. All budgets then start afresh, as they do when a run is resumed."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from inhouse.agent.context import prompts
from inhouse.agent.context.unfinished_calls import missing_results
from inhouse.agent.events import Asked, Noticed
from inhouse.agent.run import resumption
from inhouse.agent.run.limits import LimitReached
from inhouse.agent.run.state import Run
from inhouse.agent.run.strategy import Strategy
from inhouse.agent.verification.verifier import Ending

TIMED_OUT = "The run's time ran out during this call, and its output is lost. See how far it got."


async def with_overtime(loop: Callable[[Run, Strategy], Awaitable[Ending]], run: Run, strategy: Strategy) -> Ending:
    """Carry out an attempt with `loop`, and take it up again each time that the user lifts a limit."""
    answer = None
    while True:
        try:
            async with run.clock.interrupting():
                if answer is not None and (ending := await run.conclude(strategy, answer)):
                    return ending
                return await loop(run, strategy)
        except LimitReached as limit:
            if not await _may_go_on(run, limit):
                raise
            results = missing_results(run.events)
        except TimeoutError:
            if not await _may_go_on(run, LimitReached(run.spec.task.limits.seconds, "seconds")):
                raise
            results = missing_results(run.events)
            if results:
                results[0] = replace(results[0], output=TIMED_OUT)
        run.clock.restart()
        for result in results:
            run.record(result)
        answer = resumption.place(run.events).answer  # The time may have run out while the work was verified.
        if answer is None:
            run.record(Noticed(prompts.BUDGET_RENEWED))


async def _may_go_on(run: Run, limit: LimitReached) -> bool:
    if run.spec.subagent:  # It has only used up its share, and its parent goes on.
        return False
    return (await run.ask_user(Asked("limit", f"{limit.fact} Going on allows as much again."))).agrees
