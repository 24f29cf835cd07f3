"""A run as people see it: its steps on standard error, and its result on standard output."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent import events
from inhouse.agent.aids.harm import is_test
from inhouse.agent.changes import innermost
from inhouse.runtime.terminal import Terminal
from inhouse.serving.chat import Call, Delta, Message, Usage

DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
SHOWN_DIFF_LINES, SHOWN_CHANGES, SHOWN_NAMES = 60, 50, 5
STEPS = {"call": " changed", "check": ", the check, changed", "undo": ", an undo, changed"}
ANSWERS = {"yes": "Yes.", "always": "Yes, from now on.", "no": "No.", "absent": "There is no terminal to ask at."}
STANDINGS = {
    "passed": "The check passed: {}",
    "failed": "The check fails: {}",
    "not_run": "The check was not run after the last change: {}",
    "unchecked": "The result is unchecked: no --check was given.",
}


@dataclass
class RunView:
    terminal: Terminal
    sessions: Path
    _start: events.RunStarted | None = None
    _announced: tuple[Call, ...] = ()

    def __call__(self, event: events.Event | Delta) -> None:
        note = self.terminal.note
        match event:
            case Delta():
                self.terminal.status(event.text)
                return
            case events.RunStarted():
                self._start = event
                if event.checkout and event.checkout.branch:
                    note(f"Working in {event.workspace}, a worktree without your uncommitted changes.", "dim")
            case events.Recalled():
                note("\n".join(f"Recalled {episode}" for episode in event.episodes), "dim")
            case events.AttemptStarted() if event.number > 1:
                note(f"Attempt {event.number} of {event.of}", "bold yellow")
                if event.restored:
                    note(f"  Undid the changes to {some_of(event.restored)}", "dim")
            case events.Resumed():
                note(f"Resumed at {event.time}", "bold yellow")
            case events.StepFinished() if event.edits and event.kind in STEPS:
                names = some_of(innermost(edit.path for edit in event.edits))
                note(f"  Step {event.number}{STEPS[event.kind]} {names}", "dim")
            case events.Committed():
                self.terminal.result(f"Committed {event.commit[:12]} to {event.branch or 'a detached HEAD'}.")
                return
            case events.Replied():
                self._announced = event.message.calls
                if event.message.calls:
                    note(_summary(event.message), "cyan")
            case events.Discarded():
                calls = "".join(f"{call_text(call)}\n  " for call in event.message.calls)
                note(f"{calls}Reply discarded: {event.reason.splitlines()[0]}", "dim")
            case events.ToolFinished():
                if event.call not in self._announced:  # It was made out of a block of code, or before a resume.
                    note(call_text(event.call), "cyan")
                note(f"  {_head(event.output)}", "red" if event.error else "dim")
            case events.Checked():
                self._checked(event)
            case events.Asked():
                note(question_text(event), "bold")
                return
            case events.Answered():
                said = _head(event.text) if event.agrees else ""
                note(f"  {said or f'{ANSWERS[event.choice]} {_head(event.text)}'}".rstrip(), "dim")
            case events.Noted():
                note(f"Noted: {_head(event.text)}", "dim")
            case events.Instructed() | events.Hooked() | events.Nested():
                if text := extension_text(event):
                    note(text, "yellow" if isinstance(event, events.Hooked) and event.result != "passed" else "dim")
            case events.Compacted():
                note(f"{event.reason} Older steps were replaced with a summary.", "yellow")
            case events.Finished():
                self._finished(event)
                return
        self.terminal.status("")

    def _checked(self, event: events.Checked) -> None:
        self.terminal.note(
            f"Check {'passed' if event.passed else 'failed'}: {event.command}", "green" if event.passed else "red"
        )
        if not event.passed:
            lines = [line for line in event.output.splitlines() if any(map(str.isalnum, line))]
            self.terminal.note(
                "\n".join(f"  {line[:160]}" for line in lines[-4:]) or f"  Exit status {event.status}.", "dim"
            )
        if event.status is None:
            self.terminal.note("  To give it longer, set INHOUSE_CHECK_TIMEOUT.", "dim")
        if event.status == 127:
            self.terminal.note(
                "  A program is not in the sandbox's view. Try it with: inhouse sandbox -- COMMAND", "dim"
            )

    def _finished(self, end: events.Finished) -> None:
        assert self._start
        result, note = self.terminal.result, self.terminal.note
        for change in end.changes[:SHOWN_CHANGES]:
            if lines := change.diff.splitlines():
                note(f"\n{one_line(change.path)}", "bold")
                for line in lines[:SHOWN_DIFF_LINES]:
                    note(line, DIFF_STYLES.get(line[:1], ""))
                if len(lines) > SHOWN_DIFF_LINES:
                    note(f"[{len(lines) - SHOWN_DIFF_LINES} more lines]", "dim")
        note(f"\n{_cost(end.usage, end.seconds)}\nLog: {self.sessions / self._start.session}.jsonl\n", "dim")
        if end.answer:
            result(f"{end.answer}\n")
        for change in end.changes[:SHOWN_CHANGES]:
            warning = " (a test)" if self._start.check and is_test(change.path) else ""
            result(f"{change.kind.capitalize()} {one_line(change.path)}{warning}")
        if len(end.changes) > SHOWN_CHANGES:
            result(f"{len(end.changes) - SHOWN_CHANGES} more changed files are listed in the log.")
        if not end.changes:
            result("No file changed.")
        if (checkout := self._start.checkout) and checkout.branch:
            result(f"The work is in {checkout.top}, on the branch {checkout.branch}.")
        colour = "red" if end.outcome != "done" else "yellow" if end.changed_tests else "green"
        is_shown_later = end.outcome == "error"  # In full, as the command ends.
        result(verdict(self._start, replace(end, reason="") if is_shown_later else end), f"bold {colour}")


def verdict(start: events.RunStarted, end: events.Finished) -> str:
    attempts = f" after {end.attempts} attempts" if end.attempts > 1 else ""
    standing = STANDINGS[end.check].format(start.check)
    if end.outcome != "done":
        return " ".join(filter(None, [f"Not done{attempts}.", end.reason, standing]))
    doubt = f"\nIt may pass only because the run changed {some_of(end.changed_tests)}."
    return f"Done{attempts}. {standing}{doubt * bool(end.changed_tests)}"


def extension_text(event: events.Event) -> str:
    """Empty for what is not worth a line."""
    match event:
        case events.Instructed():
            return f"Instructions: {some_of(event.files)}"
        case events.Hooked() if event.result != "passed" or event.text:
            verb = "says" if event.result == "passed" else event.result
            return f"  The {event.point} hook {one_line(event.command[:80])} {verb}: {_head(event.text)}"
        case events.Nested():
            return textwrap.indent(_inner_text(event.event).strip(), f"  {one_line(event.name)} | ")
    return ""


def _inner_text(event: events.Event) -> str:
    match event:
        case events.ToolFinished():
            return call_text(event.call) + f"\n  {_head(event.output, 1)}" * event.error
        case events.Finished():
            return f"{'Done.' if event.outcome == 'done' else 'Not done.'} {_cost(event.usage, event.seconds)}"
    return extension_text(event)


def question_text(asked: events.Asked) -> str:
    """Whole, since it is what the user agrees to. The model's lines are set in, so that none can pass for ours."""
    if not asked.call:
        return (
            f"{'The plan' if asked.kind == 'plan' else 'The agent asks'}:\n{textwrap.indent(asked.text, '  | ', bool)}"
        )
    arguments = [
        f"  {key}:\n{textwrap.indent(str(part), '  | ', bool)}"
        for key, part in asked.call.arguments.items()
        if key != "outside"
    ]
    where = " outside the sandbox, beyond undo" * (asked.kind == "outside")
    return "\n".join([f"The agent wants to call {asked.call.name}{where}:", *arguments, asked.text])


def _summary(message: Message) -> str:
    return "\n".join(filter(None, [_head(message.text), *map(call_text, message.calls)]))


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - SHOWN_NAMES:,} more" if len(names) > SHOWN_NAMES else ""
    return ", ".join(map(one_line, names[:SHOWN_NAMES])) + more


def one_line(name: str) -> str:
    """A file's name must not be able to forge a line of the report."""
    return name if name.isprintable() else repr(name)


def call_text(call: Call) -> str:
    shown = {key: repr(value) for key, value in call.arguments.items()}
    return " ".join(
        [call.name, *(f"{key}={text if len(text) <= 100 else text[:97] + '...'}" for key, text in shown.items())]
    )


def _head(text: str, count: int = 4) -> str:
    lines = text.splitlines()
    more = ["..."] if len(lines) > count else []
    return "\n  ".join(line[:240] + "..." * bool(line[240:]) for line in [*lines[:count], *more])


def _cost(usage: Usage, seconds: float) -> str:
    speed = f" at {usage.generated / usage.decode_seconds:.1f} a second" if usage.decode_seconds else ""
    return f"{seconds:.0f} s. Tokens: {usage.new:,} read, {usage.cached:,} cached, {usage.generated:,} written{speed}."
