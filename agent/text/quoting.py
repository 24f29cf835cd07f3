"""Telling a user's own words from what they quote in code blocks: a file, piped input or a command's output."""

import re
from collections.abc import Callable

PARTS = re.compile(r"(?s)(`{3,}).*?(?:\1|\Z)|(?:(?!```).)+")


def fenced(text: str, language: str = "") -> str:
    """Put the text in a code block that none of its lines can end."""
    fence = "```"
    while fence in text:
        fence += fence
    return f"{fence}{language}\n{text}\n{fence}"


def outside_code_blocks(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` to each part of the text that is not in a code block."""
    return PARTS.sub(lambda found: found[0] if found[1] else change(found[0]), text)


def without_code_blocks(text: str) -> str:
    return PARTS.sub(lambda found: "" if found[1] else found[0], text)
