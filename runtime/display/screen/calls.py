"""A tool call on a screen: a line, and below it the change that it made or the end of what it printed."""

import difflib
from collections.abc import Sequence

from rich.text import Text

from inhouse.agent.diagnostics import HEADING
from inhouse.agent.events import Asked, ToolFinished
from inhouse.agent.tools import builtin
from inhouse.runtime.display.run_view import QUESTIONS, RISKS, call_text, images_text, one_line
from inhouse.runtime.display.terminal import Terminal, counted, inert, styled
from inhouse.serving.chat import Call

DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
GUTTER = "  │ "
DIFF_LINE_CHARACTERS = 500
DIFF_LINES = 60
NEW_FILE_LINES = 16
OUTPUT_LINES = 3
SUBJECTS = {"read": "path", "edit": "path", "write": "path", "bash": "command", "search": "pattern", "glob": "pattern"}
SILENT = {name for name, tool in builtin.TOOLS.items() if tool.effects.is_read_only or tool.effects.opens_path}
"""The output of these tools is for the model, and is shown only if it is an error."""


def title(call: Call) -> Text:
    """Return a call's name and its main argument."""
    arguments = dict(call.arguments)
    key = SUBJECTS.get(call.name) or next(iter(arguments), "")
    if call.name not in SUBJECTS and not (len(arguments) == 1 and isinstance(arguments[key], str)):
        return styled((call.name, "bold"), (call_text(call).removeprefix(call.name), ""))
    first, *rest = str(arguments.pop(key, "")).strip().splitlines() or [""]
    if key == "path":
        subject = one_line(str(call.arguments.get(key, "")))
    elif rest:
        subject = f"{first} …"
    else:
        subject = first
    others = (name if value is True else f"{name} {one_line(str(value))}" for name, value in arguments.items() if value)
    more = "" if call.name in ("edit", "write") else ", ".join(others)
    pieces = [(call.name, "bold")]
    if call.name != "todo":
        pieces.append((f" {subject}", ""))
    if more:
        pieces.append((f" ({more})", "dim"))
    return styled(*pieces)


def finished(terminal: Terminal, done: ToolFinished, note: str, *, unfolded: bool) -> list[Text]:
    call = done.call
    output = inert(done.output).rstrip().split("\n")
    counts = {"read": counted(len(output), "line"), "search": output[-1].rstrip(".").lower()}
    if not note and not done.error:
        note = images_text(done.images) or counts.get(call.name, "")
    line = styled(("✗ ", "red") if done.error else ("● ", "green")) + title(call)
    remark = styled((f" · {note}" if note else "", "dim"))
    line = (line if unfolded else terminal.cut(line, remark.cell_len)) + remark
    body = change(done, unfolded=unfolded)
    if unfolded and "\n" in str(call.arguments.get("command", "")):
        body += _plain(f"$ {call.arguments['command']}", "")
    if call.name == "todo" and not done.error:
        body += _plain(call.arguments["items"], "")
    elif done.error or unfolded or call.name not in SILENT or (done.changed and HEADING in output):
        lines = [Text(each, "red" if done.error else "dim") for each in output if unfolded or each.strip()]
        if output != ["The command succeeded."]:
            body += lines if unfolded else _ends(terminal, lines)
    return [line, *terminal.indent(GUTTER, body)]


def change(done: ToolFinished, *, unfolded: bool = False) -> list[Text]:
    """Return the lines of the change, or none unless the call itself tells what it changed."""
    if done.call.name == "edit" and not done.error:
        return diff(_edit(done.call), None if unfolded else DIFF_LINES)
    if done.call.name == "write" and done.output.startswith("Created"):
        lines = [f"+{line}" for line in inert(done.call.arguments["content"]).splitlines()]
        return diff(lines, None if unfolded else NEW_FILE_LINES)
    return []


def diff(lines: Sequence[str], most: int | None = DIFF_LINES) -> list[Text]:
    kept = lines if most is None else [_shortened(line) for line in lines[:most]]
    shown = [styled((line, DIFF_STYLES.get(line[:1], ""))) for line in kept]
    if len(lines) > len(shown):
        shown.append(Text(f"… {len(lines) - len(shown):,} more lines", "dim"))
    return shown


def _shortened(line: str) -> str:
    return line if len(line) <= DIFF_LINE_CHARACTERS else f"{line[:DIFF_LINE_CHARACTERS]}…"


def question(terminal: Terminal, asked: Asked) -> list[Text]:
    """Return the lines of the whole question, since it is what the user agrees to."""
    call = asked.call
    if not call:
        return [Text(f"? {QUESTIONS[asked.kind]}", "bold yellow"), *terminal.indent(GUTTER, _plain(asked.text, ""))]
    rest = {key: value for key, value in call.arguments.items() if key != "outside"}
    if call.name == "bash":
        action = "run a command"
        body = _plain(rest.pop("command"), "bold")
    elif call.name == "edit":
        action = f"edit {one_line(rest['path'])}"
        body = diff(_edit(call), None)
        rest = {}
    elif call.name == "write":
        action = f"make this the whole of {one_line(rest['path'])}"
        body = _plain(rest["content"], "green")
        rest = {}
    else:
        action = f"call {call.name}"
        body = []
    body += [line for key, value in rest.items() for line in _plain(f"{key}: {value}", "")]
    where = RISKS.get(asked.kind, "")
    heading = styled((f"? The agent wants to {action}", "bold yellow"), (where, "bold red"))
    below = _plain(asked.text, "dim")
    if asked.prefixes:
        offer = ": p allows that for this conversation, and s saves it for this project."
        below.append(styled((" and ".join(asked.prefixes), "bold"), (offer, "")))
    return [heading, *terminal.indent(GUTTER, body), *terminal.indent("  ", below)]


def _edit(call: Call) -> list[str]:
    old, new = (inert(call.arguments[key]).splitlines() for key in ("old", "new"))
    lines = list(difflib.unified_diff(old, new, lineterm=""))[3:]
    return lines or [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]  # Only a line's end differs.


def _plain(text: str, style: str) -> list[Text]:
    return [Text(line, style) for line in inert(text).strip("\n").split("\n")]


def _ends(terminal: Terminal, lines: list[Text]) -> list[Text]:
    """Return the first and last lines of an output. The first says how a command ended, and the last why."""
    hidden = len(lines) - OUTPUT_LINES
    if hidden > 1:
        lines = [lines[0], Text(f"… {hidden:,} more lines", "dim"), *lines[1 - OUTPUT_LINES :]]
    for line in lines:
        line.truncate(2 * (terminal.width - len(GUTTER)), overflow="ellipsis")
    return lines
