"""The message of a run's commit: the task, and what was verified and what was not."""

import textwrap
from collections.abc import Iterator

from inhouse.agent.events import Finished, RunStarted
from inhouse.agent.text.clipping import one_line
from inhouse.agent.text.listing import listed
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.git.commit import left_out

SUBJECT_CHARACTERS = 72
TRAILER_CHARACTERS = 5000
NOTHING_VERIFIED = "None. No check was given, and no test was run."


def commit_message(start: RunStarted, end: Finished, changes: Changes) -> str:
    task = start.task.strip()
    subject = subject_of(task)
    trailers = [f"Checked with: {start.check}"] if start.check else []
    trailers += [f"{key}: {one_line(text, TRAILER_CHARACTERS)}" for key, text in _findings(start, end, changes) if text]
    trailers.append(f"Inhouse-Session: {start.session}")
    parts = [subject, task if task != subject else "", "\n".join(trailers)]
    return "\n\n".join(filter(None, parts)).encode(errors="replace").decode() + "\n"


def subject_of(task: str) -> str:
    subject = " ".join(task.strip().splitlines()[0].split())
    return subject if len(subject) <= SUBJECT_CHARACTERS else f"{textwrap.wrap(subject, SUBJECT_CHARACTERS - 3)[0]}..."


def _findings(start: RunStarted, end: Finished, changes: Changes) -> Iterator[tuple[str, str]]:
    """Yield the key and the text of each trailer about verification. An empty text means that it does not apply."""
    yield "Verification", end.verified or ("" if start.check else NOTHING_VERIFIED)
    yield "Rests-On-Changes-To", listed(end.changed_tests)
    yield "Check-Needs-Uncommitted", listed(end.missing_from_commit)
    if end.verified and not start.check:  # Only a check of the user's is run again on what the commit holds.
        is_ignored = changes.checkpoints.coverage.ignored_entry
        yield "Folder-Had-Uncommitted", listed([name for name in left_out(start, changes) if not is_ignored(name)])
