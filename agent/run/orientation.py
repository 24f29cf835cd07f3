"""What comes with a task so that the model can start at once: where it is, and the files that the task is about."""

import contextlib
from collections.abc import Sequence

from inhouse.agent.context.attachments import attachments
from inhouse.agent.context.surroundings import facts
from inhouse.agent.events import Checked
from inhouse.agent.extensions.instructions import extends_the_agent
from inhouse.agent.model import Actor
from inhouse.agent.run.strategy import StartingPoint
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.text.quoting import without_code_blocks
from inhouse.agent.workspace.changes import Changes
from inhouse.hardware.errors import Problem
from inhouse.models.profile import Extra
from inhouse.serving.chat import Message

LEAST_COVERAGE = 0.25
"""A passage that has no rare name of the task must have this share of its words for its file to be shown."""


def surroundings(actor: Actor, sandbox: Sandbox, changes: Changes, messages: Sequence[Message]) -> list[str]:
    """Return a paragraph of the facts that `messages` do not have yet, or nothing if they have all."""
    extras = actor.profile.extras
    if Extra.SURROUNDINGS not in extras:
        return []
    told = {}  # The latest line on each subject.
    for message in messages:
        if message.role == "user":
            told.update({line.partition(": ")[0]: line for line in message.text.splitlines()})
    now = facts(sandbox, changes.originals, can_go_outside=Extra.OPERATIONS in extras)
    lines = [line for line in now if line not in told.values()]
    return ["\n".join(lines)] if lines else []


def files(start: StartingPoint, failure: Checked | None) -> dict[str, str]:
    """Return the files to show by name, without those that an earlier turn has shown just as they are."""
    if Extra.FILES not in start.actor.profile.extras:
        return {}
    task = start.task.text
    output = failure.output if failure else ""
    is_self_contained = without_code_blocks(task) != task  # It brings its own subject, as with piped input.
    found = [] if start.earlier or is_self_contained else _found(start, f"{task}\n{output}")
    shown = attachments(task, output, start.changes.originals, found, start.read, start.actor.result_characters // 2)
    masked = {name: start.context.guard.masked(text) for name, text in shown.items()}
    return {name: text for name, text in masked.items() if not any(text in message.text for message in start.earlier)}


def _found(start: StartingPoint, query: str) -> list[str]:
    """Return the files that the code index finds by the query's words, the best first."""
    if not start.context.code_search:
        return []
    with contextlib.suppress(Problem):
        matches = start.context.code_search(start.changes.originals).search(query, by_meaning=False)
        evidence = {match.path: match.hits[0].evidence for match in matches if not extends_the_agent(match.path)}
        return [path for path, found in evidence.items() if found.exact or found.coverage >= LEAST_COVERAGE]
    return []
