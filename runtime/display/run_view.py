"""A run in plain words, for every view of it."""

import textwrap
from collections.abc import Sequence

from inhouse.agent import events
from inhouse.runtime.display.terminal import inert
from inhouse.serving.chat import Call, Image, Usage

SHOWN_CHANGES = 50
SHOWN_NAMES = 5
RISKS = {"outside": " outside the sandbox, beyond undo", "irreversible": ", beyond undo"}
QUESTIONS = {
    "plan": "The plan",
    "question": "The agent asks",
    "limit": "The run has reached a limit",
    "doubt": "Count the task as done all the same?",
}
CHECK_RESULTS = {
    "passed": "The check passed: {}",
    "failed": "The check fails: {}",
    "not_run": "The check was not run after the last change: {}",
    "unchecked": "The result is unchecked: no --check was given, and no test was run.",
}


def verdict(start: events.RunStarted, end: events.Finished) -> str:
    attempts = f" after {end.attempts} attempts" if end.attempts > 1 else ""
    check_result = inert(end.verified) or CHECK_RESULTS[end.check].format(start.check)
    if end.outcome != "done":
        return " ".join(filter(None, [f"Not done{attempts}.", end.reason, check_result]))
    lines = [f"Done{attempts}. {check_result}"]
    if end.changed_tests:
        lines.append(f"That rests on the run's changes to {some_of(end.changed_tests)}.")
    if end.missing_from_commit:
        lines.append(f"The check also needs what is not committed: {some_of(end.missing_from_commit)}")
    return "\n".join(lines)


def file_notes(end: events.Finished) -> list[str]:
    """Give a line each about git, the files that others changed meanwhile, and those that were set aside."""
    notes = [one_line(line) for line in end.git]
    if end.unattributed:
        notes.append(f"Changed meanwhile, and not seen to be the run's doing: {some_of(end.unattributed)}")
    if end.set_aside:
        notes.append(f"Made without permission, and moved out of the project: {some_of(end.set_aside)}")
    return notes


def images_text(images: Sequence[Image]) -> str:
    """Return the sizes of the images, or "" if there are none."""
    return ", ".join(f"image of {image.width}x{image.height}" for image in images)


def extension_text(event: events.Event) -> str:
    """Return a line about instructions, a hook or a sub-agent, or "" if the event is not worth one."""
    match event:
        case events.Instructed():
            return f"Instructions: {some_of(event.files)}"
        case events.Hooked() if event.result != "passed" or event.text:
            verb = "says" if event.result == "passed" else event.result
            return f"  The {event.point} hook {one_line(event.command[:80])} {verb}: {head(event.text)}"
        case events.Nested():
            return textwrap.indent(_inner_text(event.event).strip(), f"  {one_line(event.name)} | ")
    return ""


def _inner_text(event: events.Event) -> str:
    match event:
        case events.ToolFinished() if event.error:
            return f"{call_text(event.call)}\n  {head(event.output, 1)}"
        case events.ToolFinished():
            return call_text(event.call)
        case events.AttemptStarted() if event.of > 1:
            return "Started in a worktree."
        case events.Checked():
            return f"check {head(event.command, 1)} · {'passed' if event.passed else 'failed'}"
        case events.Finished():
            outcome = "Done." if event.outcome == "done" else f"Not done. {head(event.reason, 1)}"
            return f"{outcome.rstrip()} {cost(event.usage, event.seconds)}"
    return extension_text(event)


def question_text(asked: events.Asked) -> str:
    """Return the whole question, since it is what the user agrees to.

    The model's lines are indented, so that none can pass for ours.
    """
    if not asked.call:
        return f"{QUESTIONS[asked.kind]}:\n{_quoted(asked.text)}"
    arguments = [
        f"  {one_line(key)}:\n{_quoted(str(part))}" for key, part in asked.call.arguments.items() if key != "outside"
    ]
    where = RISKS.get(asked.kind, "")
    return "\n".join([f"The agent wants to call {asked.call.name}{where}:", *arguments, inert(asked.text)])


def _quoted(text: str) -> str:
    return textwrap.indent(inert(text), "  | ", bool)


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - SHOWN_NAMES:,} more" if len(names) > SHOWN_NAMES else ""
    return ", ".join(map(one_line, names[:SHOWN_NAMES])) + more


def one_line(name: str) -> str:
    """Return the name on one line, so that a file's name cannot forge a line of the report."""
    return name if name.isprintable() else repr(name)


def call_text(call: Call) -> str:
    shown = {key: repr(value) for key, value in call.arguments.items()}
    return " ".join(
        [call.name, *(f"{key}={text if len(text) <= 100 else text[:97] + '...'}" for key, text in shown.items())]
    )


def head(text: str, count: int = 4) -> str:
    lines = text.splitlines()
    more = ["..."] if len(lines) > count else []
    shown = [f"{line[:240]}..." if len(line) > 240 else line for line in lines[:count]]
    return "\n  ".join([*shown, *more])


def cost(usage: Usage, seconds: float) -> str:
    speed = f" at {usage.generated / usage.decode_seconds:.1f} a second" if usage.decode_seconds else ""
    return f"{seconds:.0f} s. Tokens: {usage.new:,} read, {usage.cached:,} cached, {usage.generated:,} written{speed}."
