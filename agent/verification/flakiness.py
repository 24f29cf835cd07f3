"""Noticing that a check has failed and passed with nothing changed in between."""

import re
from collections.abc import Sequence

from inhouse.agent.events import Event, ToolFinished, flat
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.checkpoints.snapshot import restamped
from inhouse.serving.chat import Call

BEYOND_FILES = re.compile(r"/tmp|~|\$HOME|\b(install|git (?!diff|status|log|show|grep|blame))")
"""A command that has one of these may change what a check finds, without changing a watched file."""


def circumstances(changes: Changes, events: Sequence[Event]) -> int:
    """Return a hash of all that is known to bear on a check's result. What the check writes itself is left out."""
    start = changes.checkpoints.start
    now = changes.checkpoints.last
    by_check, by_calls = (
        {edit.path for step in changes.steps if step.kind == kind for edit in step.edits} for kind in ("check", "call")
    )
    files = set()
    for name in restamped(start.stamps, now.stamps):
        is_checks = name in by_check and not (name in by_calls and name in start.stamps)
        found = changes.checkpoints.coverage.rebuildable(name)
        if not (is_checks or (found and "cache" in found.folder)) and start.version(name) != now.version(name):
            files.add((name, now.version(name)))
    calls = sum(isinstance(event, ToolFinished) and _acts_beyond_files(event.call) for event in flat(events))
    return hash((frozenset(files), calls))


def _acts_beyond_files(call: Call) -> bool:
    arguments = call.arguments
    is_external = "__" in call.name or arguments.get("outside") or arguments.get("background") or arguments.get("stop")
    return bool(is_external or BEYOND_FILES.search(str(arguments.get("command", ""))))
