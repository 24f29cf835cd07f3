"""Shortening long text in a way that its reader can see."""

MARK = "\n[... {:,} characters omitted ...]\n"
BYTES_PER_TOKEN = 3
"""Few enough for names and numbers."""


def tokens_in(text: str) -> int:
    """An estimate, for budgets that are set before any model's vocabulary is known."""
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def clip(text: str, limit: int, already_omitted: int = 0) -> str:
    """The head and tail of `text`, in at most `limit` characters. `already_omitted` were lost from its middle."""
    if len(text) <= limit:
        return text
    total = len(text) + already_omitted
    half = max(0, limit - len(MARK.format(total))) // 2
    return text[:half] + MARK.format(total - 2 * half) + text[len(text) - half :]


def latest(text: str, characters: int) -> str:
    """The last whole lines that fit."""
    return text if len(text) <= characters else text[-characters:].partition("\n")[2]
