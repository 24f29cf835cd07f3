"""What a run changed, as the list that ends it."""

import codecs
import contextlib
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from inhouse.agent.events import Change, Edit
from inhouse.agent.text.clipping import clip
from inhouse.agent.workspace.checkpoints.coverage import RUN_BY_PYTHON
from inhouse.agent.workspace.checkpoints.recorder import Checkpoints
from inhouse.agent.workspace.checkpoints.snapshot import folders_of, innermost, is_granted
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.git import repository
from inhouse.agent.workspace.undo.patch import net, texts
from inhouse.hardware.errors import Problem

NAMED_IN_AN_ENVIRONMENT = 3
NAMED_IN_OUTPUT = 2
PACKAGE_FOLDERS = {"vendor", "Pods", "bower_components", "site-packages", "__pypackages__", "deps", ".bundle"}
NAMED_AMONG_PACKAGES = 20
DIFFED_FILES = 100
DIFF_CHARACTERS = 20_000


def report(edits: Iterable[Edit], checkpoints: Checkpoints) -> tuple[Change, ...]:
    """Return a change for each file, and one for all that changed within a folder that can be rebuilt or installed."""
    by_name = {edit.path: edit for edit in net(edits, checkpoints.store)}
    files = list[Edit]()
    folders = dict[str, list[Edit]]()
    for name in innermost(by_name):
        if found := checkpoints.coverage.rebuildable(name):
            folders.setdefault(found.folder, []).append(by_name[name])
        else:
            files.append(by_name[name])
    for folder, inside in list(folders.items()):
        if len(inside) <= NAMED_IN_AN_ENVIRONMENT and checkpoints.coverage.is_environment(folder):
            files += folders.pop(folder)
    for folder in generated(by_name.values(), checkpoints.workspace.root):
        if inside := [edit for edit in files if edit.path.startswith(folder)]:
            folders[folder] = inside
            files = [edit for edit in files if not edit.path.startswith(folder)]
    for folder, added in _installed(files).items():
        folders[folder] = added
        files = sorted(set(files).difference(added), key=lambda edit: edit.path)
    diffed = [
        edit for edit in files[:DIFFED_FILES] if all(stat.S_ISREG(s.mode) for s in (edit.before, edit.after) if s)
    ]
    diffs: dict[Edit, str] = {}
    with contextlib.suppress(Problem, OSError):  # A full disk must not cost the list.
        diffs.update(zip(diffed, _diffs(diffed, checkpoints.store), strict=True))
    changes = [_change(edit, diffs.get(edit, "")) for edit in files]
    for folder in folders:
        changes.append(_change(by_name[folder], "") if folder in by_name else Change(folder, "modified"))
    return tuple(sorted(changes, key=lambda change: change.path))


def generated(edits: Collection[Edit], root: Path) -> set[str]:
    """Return the new folders that git ignores and that hold more than a few files, such as a report of coverage."""
    new = {edit.path for edit in edits if edit.path.endswith("/") and not edit.before and not is_granted(edit.path)}
    files = [edit.path for edit in edits if not edit.path.endswith("/")]
    counts = Counter(folder for name in files for folder in folders_of(name) if folder in new)
    with_code = {folder for name in files if name.endswith(RUN_BY_PYTHON) for folder in folders_of(name)}
    large = (folder for folder, count in counts.items() if count > NAMED_IN_OUTPUT and folder not in with_code)
    with contextlib.suppress(Problem, OSError):
        ignored = repository.ignored(root, large)
        return {folder for folder in ignored if ignored.isdisjoint(folders_of(folder[:-1]))}
    return set()


def _installed(edits: Sequence[Edit]) -> dict[str, list[Edit]]:
    """Return the files that were added in bulk to a folder of packages, as by Composer or pip install --target."""
    added = [edit for edit in edits if not edit.before and not edit.path.endswith(RUN_BY_PYTHON)]
    infos = (edit.path.partition(".dist-info/") for edit in added)
    targets = {start[: start.rfind("/") + 1] for start, mark, _ in infos if mark}
    groups = dict[str, list[Edit]]()
    for edit in added:
        for folder in folders_of(edit.path):
            if folder and (folder in targets or folder[:-1].rpartition("/")[2] in PACKAGE_FOLDERS):
                groups.setdefault(folder, []).append(edit)
                break
    return {folder: inside for folder, inside in groups.items() if len(inside) > NAMED_AMONG_PACKAGES}


def _change(edit: Edit, diff: str) -> Change:
    return Change(edit.path, "modified" if edit.before and edit.after else "deleted" if edit.before else "added", diff)


def _diffs(edits: Sequence[Edit], store: Store) -> Iterator[str]:
    pairs = [
        (b"", b"") if old is None or new is None else (_lines(old), _lines(new)) for old, new in texts(edits, store)
    ]
    for hunks in store.hunks(pairs, context=2):
        yield clip(hunks.decode(errors="replace").removesuffix("\n"), DIFF_CHARACTERS)


def _lines(text: bytes) -> bytes:
    """Return a text without its byte order mark and its own line endings, which a reader does not see."""
    return b"".join(line + b"\n" for line in text.removeprefix(codecs.BOM_UTF8).splitlines())
