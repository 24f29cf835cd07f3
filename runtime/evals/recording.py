"""A recorded session as a case: its task, its check, and its files as they were when it began."""

import os
import shutil
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import ValidationError

from inhouse.agent.code.check_files import is_test
from inhouse.agent.events import RunStarted
from inhouse.agent.secrets.masked_log import masked_log
from inhouse.agent.secrets.masks import MASK
from inhouse.agent.workspace.checkpoints.coverage import Coverage
from inhouse.agent.workspace.checkpoints.snapshot import Snapshot, is_file, is_link
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import with_rules
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.evals import cases
from inhouse.runtime.evals.cases import Case
from inhouse.runtime.session import history, session, typed_secrets
from inhouse.runtime.session.history import SessionRecord


def add(
    file: Path, record: SessionRecord, paths: Paths, given: Mapping[str, str | None], tell: Callable[[str], None]
) -> Case:
    """Add a session to a file of cases, with its files in a folder beside it.

    `given` has the fields that the user set.
    """
    (start,) = masked_log([record.start], typed_secrets.masks_for(paths, record))
    assert isinstance(start, RunStarted)
    store = session.store_of(paths, record)
    if file.suffix == ".toml":
        raise UsageProblem(f"Cases are added to JSON Lines, and {file} is TOML.", "Name a file such as cases.jsonl.")
    fields = {"id": start.session, "prompt": start.task, "check": start.check}
    fields |= {name: value for name, value in given.items() if value is not None}
    earlier = file.read_bytes().rstrip() if file.exists() else b""
    folder = Path(f"{file.stem}-files", cases.stem_of(str(fields["id"])))
    if (earlier and fields["id"] in {case.id for case in cases.read(file)}) or (file.parent / folder).exists():
        raise UsageProblem(f"{file} already has a case {fields['id']}.", "Name this one with --id.")
    snapshot = store.load(start.checkpoint)
    workspace = with_rules(Workspace(Path(start.workspace)), paths)
    versions = {name: version for name in _sources(snapshot) if (version := snapshot.version(name)) and version.blob}
    kept = {name: (version.mode, version.blob) for name, version in versions.items() if _is_open(workspace, name)}
    edited = {edit.path for step in history.steps(record.events()) for edit in step.edits}
    more = {"folder": folder, "restore": [name for name in sorted(kept) if is_test(name) and name not in edited]}
    seconds = start.settings.get("check_timeout", Settings.model_fields["check_timeout"].default)
    try:
        case = Case.model_validate({"format": 1, **fields, **more, "grade_seconds": seconds})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageProblem(f"The case's {first['loc'][0]} is wrong: {first['msg']}.", cases.FORM) from error
    try:
        _export(store, kept, file.parent / folder)
        line = case.model_dump_json(exclude_unset=True, exclude_none=True).encode()
        replace_file(file, b"".join(part + b"\n" for part in (earlier, line) if part))
    except BaseException:
        shutil.rmtree(file.parent / folder, ignore_errors=True)
        raise
    if MASK.search(case.check or ""):
        tell("The check had a secret, which is masked in the case. Edit it to take that from a variable.")
    if secret := sorted(name for name in _sources(snapshot) if not _is_open(workspace, name)):
        tell(f"Left out, since the rules hide them: {', '.join(secret[:10])}")
    if start.conversation:
        tell("The session was a later turn, and the case has only its own words. Edit the prompt if it needs more.")
    if not (case.check or case.grade or case.answer):
        tell("The session had no check, so nothing grades this case. Add a grade or an answer to it.")
    return case


def _sources(snapshot: Snapshot) -> list[str]:
    """Give the files that git does not ignore, and the links beside them."""
    ignored_entry = Coverage(snapshot).ignored_entry
    return [
        name
        for name, stamp in snapshot.stamps.items()
        if (is_file(stamp) and not ignored_entry(name)) or (is_link(stamp) and ignored_entry(name) in ("", name))
    ]


def _is_open(workspace: Workspace, name: str) -> bool:
    return workspace.restriction(name).decision == "allow"


def _export(store: Store, files: Mapping[str, tuple[int, str]], folder: Path) -> None:
    folder.mkdir(parents=True)
    for (name, (mode, _)), data in zip(files.items(), store.contents(blob for _, blob in files.values()), strict=True):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(data))
        else:
            path.write_bytes(data)
            path.chmod(stat.S_IMODE(mode))
