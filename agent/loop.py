"""The agent loop. It records what happens as events, and has no idea who is watching.

    until the attempt has ended:
        take what the user has said meanwhile
        ask the model, with the view of the events
        if the reply has calls: execute them
        else: verify, and end or give the failure back

Attempts wrap this loop. They and its other collaborators are in `run/`.
"""

from collections.abc import Sequence
from functools import partial

from inhouse.agent.events import Discarded, Event, Finished, Noticed, Replied
from inhouse.agent.run.attempts import Attempts
from inhouse.agent.run.overtime import with_overtime
from inhouse.agent.run.spec import RunSpec
from inhouse.agent.run.state import Run
from inhouse.agent.run.steering import take_messages
from inhouse.agent.run.strategy import Review, Strategy
from inhouse.agent.user import Watcher
from inhouse.agent.verification.verifier import Ending
from inhouse.agent.workspace.changes import Changes
from inhouse.serving.chat import Reply

RETRIES = 3
"""How often a reply that the strategy rejects is asked for again, before the model is told what is wrong."""
STUCK = Ending("stuck", "The model kept giving replies that were refused, repeated, malformed or without effect.")


async def run_task(spec: RunSpec, changes: Changes, watch: Watcher, past: Sequence[Event] = ()) -> Finished:
    """Carry out a run, be it the user's or a sub-agent's. However it ends, its last event says what changed.

    `past` is the log of a session to go on with, in which every call has its result.
    """
    return await Attempts(Run(spec, changes, watch, past), partial(with_overtime, attempt)).carry_out()


async def attempt(run: Run, strategy: Strategy) -> Ending:
    """Ask, execute and verify, until the work is done, has failed too often, or the model is stuck."""
    while await take_messages(run) or not run.stuck_detector.is_stuck:
        reply, review = await next_reply(run, strategy)
        if review.objection and not review.calls:
            run.stuck_detector.score(wasted=True)
            run.record(Discarded(reply.message, reply.usage, review.objection))
            if review.retry or review.gives_up:  # A request that is left means that the retries are used up.
                break
            run.record(Noticed(review.objection))
            continue
        run.record(Replied(reply.message, reply.usage, reply.written))

        if review.calls:
            has_changed = await run.executor.execute(review.calls, review.objection)
            if not (has_changed and strategy.stops_on_pass):
                continue

        if await take_messages(run):  # The answer was written without them.
            continue
        answer = "" if review.calls else reply.message.text
        if ending := await run.conclude(strategy, answer):
            return ending
    return STUCK


async def next_reply(run: Run, strategy: Strategy) -> tuple[Reply, Review]:
    """Return the next reply that the strategy accepts, or the last of several that it does not."""
    run.before_reply()
    client = run.client
    if run.plan_mode.is_planning:
        strategy, client = run.plan_mode.while_planning(strategy, client)
    request = strategy.request(run.view)
    await client.prepare(request, run.clock.seconds_left)
    retries = 0
    while True:
        reply = await client.reply(request)
        review = strategy.review(request, reply, run.stuck_detector, run.verifier.is_failing)
        if not review.retry or retries == RETRIES:
            return reply, review
        run.record(Discarded(reply.message, reply.usage, review.objection))
        request = review.retry
        retries += 1
