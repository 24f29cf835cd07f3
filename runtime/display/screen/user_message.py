"""A message of the user's, as it stands in the transcript."""

from rich.text import Text

from inhouse.runtime.display.terminal import Terminal, inert, styled

MARK = "❯ "
SHOWN_LINES = 12


def user_message(terminal: Terminal, text: str) -> list[Text]:
    lines = inert(text).split("\n")
    shown = [Text(each, "bold") for each in lines[:SHOWN_LINES]]
    if len(lines) > SHOWN_LINES:
        shown.append(Text(f"… {len(lines) - SHOWN_LINES:,} more lines", "dim"))
    first, *rest = terminal.indent("  ", shown)
    return [Text(), styled((MARK, "bold cyan")) + first[len(MARK) :], *rest, Text()]
