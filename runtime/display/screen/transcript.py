"""A run's events as lines: its steps on standard error, and its result on standard output."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from rich.text import Text

from inhouse.agent import events
from inhouse.agent.code.check_files import is_test
from inhouse.agent.workspace.checkpoints.snapshot import innermost
from inhouse.runtime.display.run_view import (
    SHOWN_CHANGES,
    cost,
    extension_text,
    file_notes,
    head,
    images_text,
    one_line,
    some_of,
    verdict,
)
from inhouse.runtime.display.screen import calls
from inhouse.runtime.display.screen.activity import Activity
from inhouse.runtime.display.screen.reply import ReplyView
from inhouse.runtime.display.screen.user_message import user_message
from inhouse.runtime.display.terminal import Terminal, inert, styled
from inhouse.serving.chat import Call, Delta, Image, Message

STEPS = {"check": "the check", "undo": "an undo"}
ANSWERS = {
    "yes": "Yes.",
    "always": "Yes, from now on.",
    "prefix": "Yes, and to that prefix from now on.",
    "save": "Yes, and that prefix is saved as a rule.",
    "no": "No.",
    "absent": "There is no terminal to ask at.",
}
CHECK_LINES = 4


class Transcript:
    def __init__(self, terminal: Terminal, sessions: Path | None, *, unfolded: bool = False) -> None:
        """Without `sessions` the run is a turn of a conversation, and its ending leaves out what has been shown."""
        self._terminal = terminal
        self._sessions = sessions
        self._unfolded = unfolded
        self._reply = ReplyView(terminal, unfolded)
        self._activity = Activity()
        self._start: events.RunStarted
        self._waiting: list[Call] = []
        self._step: int | None = None
        self._said = ""
        self._asked_about: Call | None = None
        self._is_shown: dict[str, bool] = {}
        """For each changed file, this says whether every change to it has been shown."""

    def __call__(self, event: events.Event | Delta) -> None:
        if isinstance(event, Delta):
            self._activity.follow(event)
            self._reply.add(event)
            if not self._terminal.is_screen and (progress := self._activity.report()):
                self._terminal.note(progress, "dim")
            return
        with self._terminal.aside():
            self._show(event)
            self._activity.begin(self._doing(event))

    def replay(self, past: Iterable[events.Event]) -> None:
        for event in past:
            self._show(event)
        self._cut_short()

    def draw(self, hint: str = "") -> list[Text]:
        """Return the lines about what is under way, for `Terminal.live`."""
        return [*self._reply.draw(), Text(), self._activity.draw(self._terminal.width, hint)]

    def _doing(self, event: events.Event) -> Text:
        if isinstance(event, events.StepStarted) and event.kind == "check":
            return styled(("check ", "bold"), (" ".join((self._start.check or "by the project's tests").split()), ""))
        return calls.title(self._waiting[0]) if self._waiting else Text("Working")

    def _show(self, event: events.Event) -> None:
        terminal = self._terminal
        note = terminal.note
        match event:
            case events.RunStarted():
                self._start = event
                self._attached(event.images)
                if event.checkout and event.checkout.branch:
                    note(f"Working in {event.workspace}, a worktree without your uncommitted changes.", "dim")
            case events.Recalled():
                lines = [styled((f"Recalled {episode}", "dim")) for episode in event.episodes]
                terminal.show(lines if self._unfolded else list(map(terminal.cut, lines)))
            case events.AttemptStarted() if event.kept_from:
                merged = f" Step {self._step} merged its changes." if self._step else ""
                note(f"\nKept attempt {event.number} of {event.of}.{merged}", "bold yellow")
                self._step = None
                self._is_shown = {}
            case events.AttemptStarted() if event.number > 1:
                note(f"\nAttempt {event.number} of {event.of}", "bold yellow")
                if event.restored:
                    note(f"  Undid the changes to {some_of(event.restored)}", "dim")
                    self._is_shown = {}
            case events.Steered():
                terminal.show(user_message(terminal, event.text))
                self._attached(event.images)
            case events.Resumed():
                note(f"Resumed at {event.time}", "bold yellow")
            case events.StepFinished() if event.kind == "call":
                self._step = event.number
            case events.StepFinished() if event.edits and event.kind in STEPS:
                names = innermost(edit.path for edit in event.edits)
                note(f"  Step {event.number}, {STEPS[event.kind]}, changed {some_of(names)}", "dim")
                self._is_shown |= dict.fromkeys(names, False)
            case events.Committed():
                terminal.result(f"Committed {event.commit[:12]} to {event.branch or 'a detached HEAD'}.")
            case events.Replied():
                self._replied(event.message)
            case events.Discarded(reason=events.Discarded.INTERRUPTED):
                self._end_reply(event.message if self._unfolded else None)
            case events.Discarded():
                self._end_reply(event.message if self._unfolded else replace(event.message, text=""))
                what = Text(", ").join(map(calls.title, event.message.calls)).plain or "a reply"
                line = styled((f"○ Discarded {what}: {event.reason.splitlines()[0]}", "dim"))
                terminal.show([line if self._unfolded else terminal.cut(line)])
            case events.ToolFinished():
                self._called(event)
            case events.Checked():
                self._checked(event)
            case events.Asked(kind="plan") if event.text == self._said:
                note("? That is the plan.", "bold yellow")
            case events.Asked():
                self._asked_about = event.call
                terminal.show(calls.question(terminal, event))
            case events.Answered():
                answer = head(event.text)
                if not (event.agrees and answer):
                    answer = f"{ANSWERS[event.choice]} {answer}"
                note(f"  {answer}".rstrip(), "yellow")
            case events.Noted() if event.about != "aside":
                self._end_reply(Message("assistant"))
                note(f"Noted: {head(event.text)}", "dim")
            case events.Instructed() | events.Hooked() | events.Nested() if text := extension_text(event):
                note(text, "yellow" if isinstance(event, events.Hooked) and event.result != "passed" else "dim")
            case events.Shortened():
                done = "images were dropped" if event.only_images else "results were shortened"
                note(f"{event.reason} Older {done}.", "yellow")
            case events.Compacted():
                note(f"{event.reason} Older messages were replaced with a summary.", "yellow")
            case events.Finished():
                self._cut_short()
                self._finished(event)

    def _attached(self, images: Sequence[Image]) -> None:
        if images:
            self._terminal.note(f"Attached: {images_text(images)}", "dim")

    def _end_reply(self, message: Message | None) -> None:
        self._reply.end(message)
        self._reply = ReplyView(self._terminal, self._unfolded)

    def _replied(self, message: Message) -> None:
        is_result = not (message.calls or self._terminal.is_screen)  # It may be, and is then printed as one.
        self._said = "" if is_result else message.text
        self._end_reply(replace(message, text=self._said))
        self._waiting = list(message.calls)
        if message.calls and self._terminal.is_screen and message.text.strip():
            self._terminal.note("")

    def _called(self, done: events.ToolFinished) -> None:
        self._waiting = [call for call in self._waiting if call != done.call]
        is_shown = bool(calls.change(done))
        step = self._step
        self._step = None
        self._is_shown |= {path: is_shown and self._is_shown.get(path, True) for path in done.changed}
        names = "" if done.call.name in ("edit", "write") else f" changed {some_of(done.changed)}"
        note = f"step {step}{names}" if step and done.changed else ""
        lines = calls.finished(self._terminal, done, note, unfolded=self._unfolded)
        is_known = done.call == self._asked_about and (is_shown or done.output.startswith("The user refused"))
        self._terminal.show(lines[:1] if is_known else lines)
        self._asked_about = None

    def _cut_short(self) -> None:
        self._end_reply(None)
        lines = (Text("○ ") + calls.title(call) for call in self._waiting)
        self._terminal.show([self._terminal.cut(line, 15) + Text(" · not finished", "dim") for line in lines])
        self._waiting = []

    def _checked(self, event: events.Checked) -> None:
        terminal = self._terminal
        mark, word, colour = ("✓", "passed", "green") if event.passed else ("✗", "failed", "red")
        lines = inert(event.output).splitlines()
        if not self._unfolded:
            last_lines = [line[:160] for line in lines if any(map(str.isalnum, line))][-CHECK_LINES:]
            lines = [] if event.passed else last_lines
        if not event.passed:
            lines = lines or [f"Exit status {event.status}."]
            if event.status is None:
                lines.append("To give it longer, set INHOUSE_CHECK_TIMEOUT.")
            elif event.status == 127:
                lines.append("A program is not in the sandbox's view. Try it with: inhouse sandbox -- COMMAND")
        body = terminal.indent(calls.GUTTER, (Text(line, "dim") for line in lines))
        terminal.show(
            [styled((f"{mark} ", colour), ("check", "bold"), (f" {event.command} ", ""), (f"· {word}", colour)), *body]
        )

    def _finished(self, end: events.Finished) -> None:
        terminal = self._terminal
        start = self._start
        changes = end.changes[:SHOWN_CHANGES]
        for change in changes:
            if change.diff and not self._is_shown.get(change.path):
                lines = calls.diff(inert(change.diff).splitlines(), None if self._unfolded else calls.DIFF_LINES)
                terminal.show([styled((f"± {one_line(change.path)}", "bold")), *terminal.indent(calls.GUTTER, lines)])
        if self._sessions:
            terminal.note(f"\n{cost(end.usage, end.seconds)}\nLog: {self._sessions / start.session}.jsonl\n", "dim")
        if end.answer and end.answer != self._said:
            terminal.result(f"{end.answer}\n")
        if not self._sessions and (changes or start.check):
            terminal.note("")
        for change in changes:
            warning = " (a test)" if start.check and is_test(change.path) else ""
            terminal.coloured((f"{change.kind.capitalize()} {one_line(change.path)}{warning}", ""), *self._size(change))
        if len(end.changes) > SHOWN_CHANGES:
            terminal.result(f"{len(end.changes) - SHOWN_CHANGES} more changed files are listed in the log.")
        if self._sessions and not changes:
            terminal.result("No file changed.")
        for note in file_notes(end):
            terminal.result(note, "yellow")
        checkout = start.checkout
        if checkout and checkout.branch:
            terminal.result(f"The work is in {checkout.top}, on the branch {checkout.branch}.")
        self._verdict(end)

    def _size(self, change: events.Change) -> list[tuple[str, str]]:
        """Return the counts of added and removed lines.

        They are only for a screen, since a script may read the line.
        """
        marks = [line[:1] for line in change.diff.split("\n")] if self._terminal.is_screen else []
        return [(f" {mark}{marks.count(mark)}", calls.DIFF_STYLES[mark]) for mark in "+-" if mark in marks]

    def _verdict(self, end: events.Finished) -> None:
        result = self._terminal.result
        is_turn = not self._sessions
        if is_turn and end.outcome == "interrupted":
            result("Interrupted. Say what to do instead, or to go on.", "yellow")
        elif is_turn and end.check == "unchecked" and not end.verified:
            if end.outcome != "done":
                reason = "" if end.outcome == "error" else end.reason
                result(f"Not done. {reason}", "bold red")
            elif end.changes:
                result("Not checked. /check sets a command that must pass, and /undo takes this back.", "dim")
        else:
            if end.outcome != "done":
                colour = "red"
            elif end.changed_tests or end.missing_from_commit or (end.verified and end.check != "passed"):
                colour = "yellow"
            else:
                colour = "green"
            is_shown_later = end.outcome == "error"  # An error is shown in full as the command ends.
            result(verdict(self._start, replace(end, reason="") if is_shown_later else end), f"bold {colour}")
