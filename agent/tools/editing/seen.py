"""What the model has seen of a file. `write` may drop only those lines."""

from collections.abc import Iterable
from dataclasses import dataclass

from inhouse.agent.events import StepFinished
from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools.editing.slips import without_line_numbers
from inhouse.serving.chat import Message


@dataclass(frozen=True)
class Seen:
    """A file as the model last read or changed it."""

    version: str
    """The id of its content, as checkpoints have it."""
    text: str
    lines: frozenset[str]
    """The lines that the model was shown whole or wrote itself, without the whitespace around them."""


def versions_made_from(version: str, name: str, steps: Iterable[StepFinished]) -> set[str]:
    """Return the versions of a file that the run's own steps have made of `version`, with no other change between."""
    versions = {version}
    for step in steps:
        for edit in step.edits:
            if edit.path == name and edit.after and (not edit.before or edit.before.blob in versions):
                versions.add(edit.after.blob)
    return versions - {""}


def stripped(lines: Iterable[str]) -> frozenset[str]:
    """Give the lines that are not blank, without the whitespace around them."""
    return frozenset(line.strip() for line in lines) - {""}


def lines_shown(file_name: str, messages: Iterable[Message]) -> frozenset[str]:
    """Give the lines of the messages and calls that name a file, and of those calls' results."""
    texts = []
    call_ids = set()
    for message in messages:
        if message.call_id in call_ids or file_name in message.text:
            texts.append(message.text)
        call_ids.discard(message.call_id)  # A server may use an id again.
        for call in message.calls:
            arguments = [value for value in call.arguments.values() if isinstance(value, str)]
            if any(file_name in argument for argument in arguments):
                call_ids.add(call.id)
                texts += arguments
    texts += [without_line_numbers(text) for text in texts]
    return stripped(line for text in texts for line in lines_of(text))
