"""Text in a block of code is quoted, and not said: a pasted file, piped input, a command's output."""

import re
from collections.abc import Callable

PARTS = re.compile(r"(?s)(`{3,}).*?(?:\1|\Z)|(?:(?!```).)+")


def fenced(text: str) -> str:
    """No line of `text` can end the block."""
    fence = "```"
    while fence in text:
        fence += fence
    return f"{fence}\n{text}\n{fence}"


def outside_fences(text: str, change: Callable[[str], str]) -> str:
    return PARTS.sub(lambda found: found[0] if found[1] else change(found[0]), text)


def said(text: str) -> str:
    return PARTS.sub(lambda found: "" if found[1] else found[0], text)
