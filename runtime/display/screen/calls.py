"""A tool call on a screen: a line, and below it the change that it made or the end of what it printed."""

import difflib
from collections.abc import Sequence

from rich.text import Text

from inhouse.agent.events import Asked, ToolFinished
from inhouse.agent.tools import READERS, WRITERS
from inhouse.runtime.display.run_view import RISKS, call_text, one_line
from inhouse.runtime.display.terminal import Terminal, inert, styled
from inhouse.serving.chat import Call

DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
GUTTER = "  │ "
DIFF_LINES, NEW_FILE_LINES, OUTPUT_LINES = 60, 16, 3
SUBJECTS = {"read": "path", "edit": "path", "write": "path", "bash": "command", "search": "pattern"}
SILENT = {*READERS, *WRITERS, "ask", "replan"}
"""Their output is for the model, unless it is an error."""


def title(call: Call) -> Text:
    """Its name and its main argument."""
    arguments = dict(call.arguments)
    key = SUBJECTS.get(call.name) or next(iter(arguments), "")
    if call.name not in SUBJECTS and not (len(arguments) == 1 and isinstance(arguments[key], str)):
        return styled((call.name, "bold"), (call_text(call).removeprefix(call.name), ""))
    first, *rest = str(arguments.pop(key, "")).strip().splitlines() or [""]
    subject = one_line(str(call.arguments.get(key, ""))) if key == "path" else first + " …" * bool(rest)
    others = (name if value is True else f"{name} {one_line(str(value))}" for name, value in arguments.items() if value)
    more = "" if call.name in ("edit", "write") else ", ".join(others)
    return styled((call.name, "bold"), (f" {subject}" * (call.name != "todo"), ""), (more and f" ({more})", "dim"))


def finished(terminal: Terminal, done: ToolFinished, note: str, *, unfolded: bool) -> list[Text]:
    call, output = done.call, inert(done.output).rstrip().split("\n")
    counts = {"read": f"{len(output):,} line{'s' * (len(output) > 1)}", "search": output[-1].rstrip(".").lower()}
    note = note or ("" if done.error else counts.get(call.name, ""))
    line = styled(("✗ ", "red") if done.error else ("● ", "green")) + title(call)
    remark = styled((note and f" · {note}", "dim"))
    line = (line if unfolded else terminal.cut(line, remark.cell_len)) + remark
    body = change(done, unfolded=unfolded)
    if unfolded and "\n" in str(call.arguments.get("command", "")):
        body += _plain(f"$ {call.arguments['command']}", "")
    if call.name == "todo" and not done.error:
        body += _plain(call.arguments["items"], "")
    elif done.error or unfolded or call.name not in SILENT or (call.name in WRITERS and "has an error" in output[0]):
        lines = [Text(each, "red" if done.error else "dim") for each in output if unfolded or each.strip()]
        body += [] if output == ["The command succeeded."] else lines if unfolded else _ends(terminal, lines)
    return [line, *terminal.set_in(GUTTER, body)]


def change(done: ToolFinished, *, unfolded: bool = False) -> list[Text]:
    """Empty unless the call itself tells what it changed."""
    if done.call.name == "edit" and not done.error:
        return diff(_edit(done.call), None if unfolded else DIFF_LINES)
    if done.call.name == "write" and done.output.startswith("Created"):
        lines = [f"+{line}" for line in inert(done.call.arguments["content"]).splitlines()]
        return diff(lines, None if unfolded else NEW_FILE_LINES)
    return []


def diff(lines: Sequence[str], most: int | None = DIFF_LINES) -> list[Text]:
    shown = [styled((line, DIFF_STYLES.get(line[:1], ""))) for line in lines[:most]]
    return shown + [Text(f"… {len(lines) - len(shown):,} more lines", "dim")] * (len(lines) > len(shown))


def question(terminal: Terminal, asked: Asked) -> list[Text]:
    """Whole, since it is what the user agrees to."""
    if not (call := asked.call):
        what = "The plan" if asked.kind == "plan" else "The agent asks"
        return [Text(f"? {what}", "bold yellow"), *terminal.set_in(GUTTER, _plain(asked.text, ""))]
    rest = {key: value for key, value in call.arguments.items() if key != "outside"}
    if call.name == "bash":
        wish, body = "run a command", _plain(rest.pop("command"), "bold")
    elif call.name == "edit":
        wish, body, rest = f"edit {one_line(rest['path'])}", diff(_edit(call), None), {}
    elif call.name == "write":
        wish, body, rest = f"make this the whole of {one_line(rest['path'])}", _plain(rest["content"], "green"), {}
    else:
        wish, body = f"call {call.name}", []
    body += [line for key, value in rest.items() for line in _plain(f"{key}: {value}", "")]
    where = RISKS.get(asked.kind, "")
    heading = styled((f"? The agent wants to {wish}", "bold yellow"), (where, "bold red"))
    return [heading, *terminal.set_in(GUTTER, body), *terminal.set_in("  ", _plain(asked.text, "dim"))]


def _edit(call: Call) -> list[str]:
    old, new = (inert(call.arguments[key]).splitlines() for key in ("old", "new"))
    lines = list(difflib.unified_diff(old, new, lineterm=""))[3:]
    return lines or [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]  # Only a line's end differs.


def _plain(text: str, style: str) -> list[Text]:
    return [Text(line, style) for line in inert(text).strip("\n").split("\n")]


def _ends(terminal: Terminal, lines: list[Text]) -> list[Text]:
    """The first says how a command ended, and the last why."""
    if (hidden := len(lines) - OUTPUT_LINES) > 1:
        lines = [lines[0], Text(f"… {hidden:,} more lines", "dim"), *lines[1 - OUTPUT_LINES :]]
    for line in lines:
        line.truncate(2 * (terminal.width - len(GUTTER)), overflow="ellipsis")
    return lines
