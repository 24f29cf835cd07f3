"""Telling, before a file is written, that a small model is about to damage it."""

from inhouse.agent.diagnostics.syntax import new_syntax_error
from inhouse.agent.tools.editing import elision


def breakage(path: str, before: str, after: str) -> str:
    """Say why `after` will not do, if it has a placeholder for lines, or does not parse although `before` did."""
    if complaint := elision.complaint(before, after):
        return complaint
    error = new_syntax_error(path, before or None, after)
    if not error:
        return ""
    place = f" (line {error.line})" if error.line else ""
    return f"That would break the syntax of {path}: {error.message}{place}"


def loses_most(before: str, after: str) -> bool:
    """Say whether `after` lacks more than half of the lines, and so is hardly a corrected copy."""
    lines = set(filter(None, map(str.strip, before.splitlines())))
    lost = lines - set(map(str.strip, after.splitlines()))
    return len(lost) > max(1, len(lines) // 2)
