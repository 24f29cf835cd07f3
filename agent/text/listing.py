"""Naming many things in one line of a message."""

from collections.abc import Mapping, Sequence

MOST_NAMED = 20
NAME_CHARACTERS = 200
"""The name of a test can hold all of its parameters."""


def listed(names: Sequence[str]) -> str:
    """Join the first names with commas, and count the rest."""
    text = ", ".join(map(_shortened, names[:MOST_NAMED]))
    if len(names) > MOST_NAMED:
        text += f" and {len(names) - MOST_NAMED:,} more"
    return text


def unread_note(reasons: Mapping[str, str]) -> str:
    """Return a line for each reason why a search could not read files, with the names of those files."""
    names: dict[str, list[str]] = {}
    for name in sorted(reasons):
        names.setdefault(reasons[name], []).append(name)
    return "\n".join(f"[Not searched, since {reason}: {listed(files)}]" for reason, files in names.items())


def _shortened(name: str) -> str:
    return f"{name[:NAME_CHARACTERS]}..." if len(name) > NAME_CHARACTERS else name
