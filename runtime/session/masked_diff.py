"""Changes as the console and editors show them: without the files that the rules hide, and with secrets masked."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from inhouse.agent.events import Edit
from inhouse.agent.sandbox.survey import Survey
from inhouse.agent.sandbox.view import view_of
from inhouse.agent.secrets import masked_log
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.display.run_view import some_of
from inhouse.runtime.session import typed_secrets
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.undoing import Diff

DIFF_LINES = 20_000
IN_A_TERMINAL = "resume the conversation in a terminal, and type: /diff all"


def masked_diff(
    paths: Paths, record: SessionRecord, diff: Diff, way_to_all: str = IN_A_TERMINAL
) -> tuple[str, list[str]]:
    """Return the patch of changes by a turn or by those that lead to it, and notes about what it leaves out."""
    masks = typed_secrets.masks_for(paths, record)
    masked_log.learn_typed(record.events(), masks)
    workspace = replace(workspace_here(paths, record.folder, record.added), masks=masks)
    Survey(view_of(workspace, os.environ)).protected_paths()  # This has the masks learn the values in denied files.
    hidden = [edit for edit in diff.edits if workspace.restriction(edit.path).decision != "allow"]
    hidden_names = {edit.path for edit in hidden}
    shown = tuple(edit for edit in diff.edits if edit.path not in hidden_names)
    for text in _texts(hidden, diff.store):
        masks.learn_file(text)
    for text in _texts(shown, diff.store):
        masks.learn_keys(text)
    lines = list(itertools.islice(replace(diff, edits=shown).lines(), DIFF_LINES + 1))
    for_all = f"For all, {way_to_all}"
    notes = []
    if hidden:
        notes.append(f"Not shown, since the rules hide them: {some_of(sorted(hidden_names))}. {for_all}")
    if len(lines) > DIFF_LINES:
        notes.append(f"Only {DIFF_LINES:,} lines are shown. {for_all}")
    if diff.remark:
        notes.append(diff.remark)
    return masks.masked(b"".join(lines[:DIFF_LINES]).decode(errors="replace")), notes


def _texts(edits: Iterable[Edit], store: Store) -> Iterator[str]:
    """Yield each file's whole text, as it was before and after."""
    blobs = [side.blob for edit in edits for side in (edit.before, edit.after) if side and side.blob]
    for data in store.contents(blobs):
        if b"\0" not in data:
            yield data.decode("utf-8-sig", errors="replace")
