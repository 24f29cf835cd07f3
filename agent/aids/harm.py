"""Telling, before a file is written, that a small model is about to damage it."""

from pathlib import PurePosixPath

from inhouse.agent.tools.editing import elision, syntax


def breakage(path: str, before: str, after: str) -> str:
    """Say why `after` will not do, if it has a placeholder for lines, or does not parse although `before` did."""
    if complaint := elision.complaint(before, after):
        return complaint
    error = syntax.new_error(path, before, after) if PurePosixPath(path).suffix in syntax.PARSERS else ""
    return f"That would break the syntax of {path}: {error}" if error else ""


def loses_most(before: str, after: str) -> bool:
    """Say whether `after` lacks more than half of the lines, and so is hardly a corrected copy."""
    lines = set(filter(None, map(str.strip, before.splitlines())))
    lost = lines - set(map(str.strip, after.splitlines()))
    return len(lost) > max(1, len(lines) // 2)
