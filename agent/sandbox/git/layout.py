"""Writing a repository's state into the sandbox's copy of .git, and reading it back without running git there."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from inhouse.agent.events import GitEdit
from inhouse.agent.rules.rule import literal_path
from inhouse.agent.sandbox.git.settings import OVERRIDES, as_config, identity_at
from inhouse.agent.sandbox.view import git_folder
from inhouse.agent.workspace.git.state import (
    FILES,
    HEAD,
    OPERATION_FOLDERS,
    PSEUDO_REFS,
    STASH,
    STASH_REF,
    GitState,
    head_parts,
    operation_files,
    stashes_in,
)
from inhouse.agent.workspace.git.untrusted import UntrustedFolder
from inhouse.hardware.errors import Problem

ALTERNATES = "objects/info/alternates"
OWN_FOLDERS = {"objects", "refs", "logs", "info", "worktrees", "lfs", "reftable", "rr-cache", *OPERATION_FOLDERS}
"""The copy has its own of these. Every other folder is the real one, read-only."""
COPIED = ("info/attributes", "info/grafts", "shallow", "description")
COPIED_PER_WORKTREE = ("info/sparse-checkout", "config.worktree")
REFLOG_ENTRIES = 200
OBJECT_ID = "[0-9a-f]{40}(?:[0-9a-f]{24})?"
PACKED_REF = re.compile(rf"(?m)^({OBJECT_ID}) (refs/[^\0- ]+)$")
REF_VALUE = re.compile(rf"{OBJECT_ID}|ref: refs/[^\0- ]+")
STASH_ENTRY = re.compile(rf"(?m)^\w+ ({OBJECT_ID}) [^\t\n]*> (\d{{1,11}}) [+-]\d+\t([^\0\n]*)$")


def shared_folders(real: GitState) -> dict[str, Path]:
    """Return the real folders that the copy shows, by name. They need not exist."""
    names = {entry.name for entry in os.scandir(real.common) if entry.is_dir()} - OWN_FOLDERS
    folders = {name: real.common / name for name in (*names, "hooks")}
    return folders | {"modules": real.git_dir / "modules"}


def fixed_files(real: GitState, hidden: Iterable[Path]) -> dict[str, str | None]:
    """Return the texts of the copy's files that never go back to the real repository."""
    common = UntrustedFolder(real.common)
    files = {name: common.text(name) for name in COPIED}
    files |= {name: UntrustedFolder(real.git_dir).text(name) for name in COPIED_PER_WORKTREE}
    names = (Path("/", path.relative_to(real.top)) for path in hidden if path.is_relative_to(real.top))
    files["info/exclude"] = "\n".join([common.text("info/exclude") or "", *map(literal_path, names), ""])
    config = (common.text("config") or "").removeprefix("\ufeff")
    config = re.sub(r"(?im)^(\s*refstorage\s*=).*", r"\1 files", config)
    additions = {"include.path": "sandbox.config"}
    if real.common != real.git_dir:
        additions |= {"core.bare": "false", "core.worktree": str(real.top)}
    files["config"] = "\n".join([as_config({"include.path": "identity.config"}), config, as_config(additions)])
    files |= {"identity.config": identity_at(real.top, real.root), "sandbox.config": as_config(OVERRIDES)}
    for number, (folder, head) in enumerate(real.other_worktrees().items()):  # git keeps off their branches.
        texts = {"HEAD": head, "gitdir": f"{folder}/.git", "commondir": "../..", "locked": ""}
        own = git_folder(folder)
        place = f"worktrees/{own.name if own.parent == real.common / 'worktrees' else f'outside-{number}'}"
        files |= {f"{place}/{name}": f"{text}\n" for name, text in texts.items()}
        if folder.is_relative_to(real.top) and own.parent == real.common / "worktrees":
            files[f"{place}/index"] = UntrustedFolder(own).text("index")
    return files


def write_state(copy: UntrustedFolder, state: Mapping[str, str], edits: Collection[GitEdit], real: GitState) -> None:
    """Write the values that `edits` have changed. `state` is all that the copy is to have."""
    for edit in edits:
        if edit.name.startswith(FILES):
            copy.write(edit.name.removeprefix(FILES), edit.after)
        elif edit.name in PSEUDO_REFS or (edit.after or "").startswith("ref: "):
            copy.write(edit.name, edit.after and f"{edit.after}\n")
    for name in OPERATION_FOLDERS:
        if not copy.files(name):
            copy.remove(name)
    names = {edit.name for edit in edits}
    if any(name.startswith("refs/") for name in names):
        packed = {name: value for name, value in state.items() if name.startswith("refs/") and " " not in value}
        copy.write("packed-refs", "".join(f"{value} {name}\n" for name, value in packed.items()))
        for name in names.intersection(copy.files("refs")):
            if " " not in state.get(name, ""):
                copy.remove(name)
    if any(name.startswith(STASH) for name in names):
        stashes = [(name.removeprefix(STASH), *state[name].split(" ", 1)) for name in stashes_in(state)]
        copy.write(f"logs/{STASH_REF}", _reflog(stashes) or None)
        copy.write(STASH_REF, f"{stashes[-1][0]}\n" if stashes else None)
    if HEAD in names:
        branch, commit = head_parts(state[HEAD])
        copy.write(HEAD, f"ref: {branch}\n" if branch else f"{commit}\n")
        for ref in filter(None, (HEAD, branch) if commit else ()):
            copy.write(f"logs/{ref}", _reflog(real.reflog(ref, REFLOG_ENTRIES)))


def read_state(copy: UntrustedFolder, names: Collection[str]) -> dict[str, str]:
    """Return the copy's state without the index. `names` are its files."""
    loose = {name: copy.text(name) for name in names if name.startswith("refs/") or name in (*PSEUDO_REFS, HEAD)}
    state = {name: object_id for object_id, name in PACKED_REF.findall(copy.text("packed-refs") or "")}
    for name, text in loose.items():
        if text and REF_VALUE.fullmatch(text.strip()) and not name.endswith(".lock"):
            state[name] = text.strip()
    head = state.get(HEAD, "")
    branch = head.removeprefix("ref: ") if head.startswith("ref: refs/heads/") else ""
    commit = state.get(branch, "") if branch else head
    if not head or " " in commit or copy.text(ALTERNATES) is None:
        raise Problem("It deleted or broke .git.", "Leave that folder to git.")
    state[HEAD] = f"{branch} {commit}"
    if state.pop(STASH_REF, None):
        for commit, seconds, message in STASH_ENTRY.findall(copy.text(f"logs/{STASH_REF}") or ""):
            state[STASH + commit] = f"{seconds} {message}"
    return state | operation_files(copy, names)


def _reflog(entries: Iterable[tuple[str, ...]]) -> str:
    lines = []
    previous = ""
    for commit, seconds, message in entries:
        lines.append(f"{previous or '0' * len(commit)} {commit} inhouse <> {seconds} +0000\t{message}\n")
        previous = commit
    return "".join(lines)
