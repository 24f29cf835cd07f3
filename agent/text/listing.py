"""Naming many things in one line of a message."""

from collections.abc import Sequence

MOST_NAMED = 20


def listed(names: Sequence[str]) -> str:
    """Join the first names with commas, and count the rest."""
    text = ", ".join(names[:MOST_NAMED])
    if len(names) > MOST_NAMED:
        text += f" and {len(names) - MOST_NAMED:,} more"
    return text
