"""Giving the model what the user has said during the run. It is appended between steps, so the cache holds."""

from dataclasses import replace

from inhouse.agent.context import prompts
from inhouse.agent.events import Steered
from inhouse.agent.run import orientation
from inhouse.agent.run.state import Run


async def take_messages(run: Run) -> bool:
    """Record the messages that wait, and say whether the model has got any.

    A message stays queued while its hooks run, so an interruption does not lose it.
    """
    has_got_any = False
    while _can_act(run) and (message := await run.spec.next_message()):
        verdict = await run.hooks.submitted(message.text)
        run.verifier.forget_result()  # It may rest on the old wording, or on a file that a hook has changed.
        if not message.claim() or verdict.block:
            continue
        background = (*filter(None, [verdict.context]), *_files(run, message.text))
        run.record(Steered(message.text, background, message.images))
        run.verifier.add_to_task(message.text)
        run.stuck_detector.reset()
        has_got_any = True
    return has_got_any


def _can_act(run: Run) -> bool:
    """Say whether the model could act on a message. An attempt without tools has only one reply in it."""
    return run.view.opening[0].text != prompts.WITHOUT_TOOLS


def _files(run: Run, text: str) -> list[str]:
    """Return the files that would come with the text if it were a task."""
    start = replace(run.starting_point(), task=replace(run.spec.task, text=text), earlier=run.view.messages)
    return list(orientation.files(start, None).values())
