"""The user's repository, reached by a git that starts no program which a setting or an attribute names."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from inhouse.agent.events import Checkout, Version
from inhouse.agent.workspace.git.command import Git, as_variables, search_path
from inhouse.hardware.errors import UsageProblem

PASSED_ON = re.compile("HOME|XDG_CONFIG_HOME|TZ|EMAIL|GIT_(AUTHOR|COMMITTER)_.*|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)")
"""These variables are enough to find the user's name and ignored files."""
HARMLESS = {"core.hooksPath": os.devnull, "core.fsmonitor": "", "core.splitIndex": "false", "index.sparse": "false"}


def find(folder: Path, *, commits: bool, purpose: str = "--commit or --worktree") -> Checkout:
    git = _git(folder, folder)
    found = git.attempt("rev-parse", "--show-toplevel")
    if found.returncode:
        said = found.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise UsageProblem(f"{purpose} needs a git checkout: {said}", "Run git init first.")
    if commits and any(git.attempt("var", f"GIT_{who}_IDENT").returncode for who in ("AUTHOR", "COMMITTER")):
        raise UsageProblem("git does not know whom to commit as.", "Set user.name and user.email with git config.")
    git_dir = git.text("rev-parse", "--absolute-git-dir")
    return Checkout(os.fsdecode(found.stdout[:-1]), git_dir, commits, head=position_of(git))


def tracked(folder: Path) -> list[str]:
    """Return the files below `folder` that git tracks. There are none outside a checkout."""
    return names_in(_git(folder, folder).attempt("ls-files", "-z", "--recurse-submodules").stdout)


def ignored(folder: Path, names: Iterable[str]) -> set[str]:
    """Return those of the names below `folder` that git ignores. There are none outside a checkout."""
    if not (given := as_input(f"./{name}" for name in names)) or not folder.is_dir():
        return set()
    found = _git(folder, folder).attempt("check-ignore", "-z", "--stdin", given=given)
    return {name.removeprefix("./") for name in names_in(found.stdout)}


def status(folder: Path) -> tuple[str, list[str]]:
    """Return the branch, and the files below `folder` that differ from its commit. Raise Problem outside a checkout."""
    checkout = find(folder, commits=False)
    git = replace(git_for(checkout, folder), folder=folder).using(GIT_OPTIONAL_LOCKS="0")
    prefix = git.text("rev-parse", "--show-prefix")
    rows = names_in(git("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules", "."))
    is_branch = checkout.head.startswith("refs/")
    branch = f"branch {checkout.head.removeprefix('refs/heads/')}" if is_branch else "a detached HEAD"
    return branch, [row[3:].removeprefix(prefix) or "./" for row in rows]


def setting_names(workspace: Path, file: Path) -> list[str] | None:
    """Return the keys in a file of git's settings, or None if git cannot read it."""
    git = _git(workspace, workspace).using(GIT_DIR=os.devnull)
    listed = git.attempt("config", "--file", str(file), "--list", "--name-only", "-z")
    return None if listed.returncode else names_in(listed.stdout)


def settings_at(folder: Path, workspace: Path) -> list[tuple[str, str, str]]:
    """Return the scope, key and value of each setting that git has in a folder, weakest first."""
    git = _git(folder, workspace).using(GIT_CONFIG_COUNT="0")
    fields = names_in(git.attempt("config", "--list", "--show-scope", "-z").stdout)
    pairs = (field.partition("\n") for field in fields[1::2])
    return [
        (scope, key, value if has_value else "true")
        for scope, (key, has_value, value) in zip(fields[::2], pairs, strict=False)
    ]


def git_for(checkout: Checkout, workspace: Path) -> Git:
    return git_at(Path(checkout.top), Path(checkout.git_dir), workspace)


def git_at(top: Path, git_dir: Path, workspace: Path) -> Git:
    git = _git(top, workspace).using(GIT_DIR=str(git_dir), GIT_WORK_TREE=str(top))
    # Merely writing the index can run a filter, on a file that git suspects of having changed.
    keys = names_in(git("config", "-z", "--name-only", "--get-regexp", r"^filter\.", fine=(0, 1)))
    return git.using(**as_variables(HARMLESS | dict.fromkeys(keys, "")))


def head_of(git: Git) -> str:
    """Return the commit at HEAD, or an empty string on a branch that has none yet."""
    return git.text("rev-parse", "--quiet", "--verify", "HEAD^{commit}", fine=(0, 1))


def position_of(git: Git) -> str:
    """Return the branch that is checked out, or the commit if HEAD is detached."""
    return git.text("symbolic-ref", "--quiet", "HEAD", fine=(0, 1)) or head_of(git)


def index_of(git: Git) -> dict[str, Version]:
    rows = (row.split("\t", 1) for row in names_in(git("ls-files", "--stage", "-z")))
    return {name: Version(int(facts.split()[0], 8), facts.split()[1]) for facts, name in rows}


def files_of(git: Git, commit: str) -> dict[str, Version]:
    """Return a commit's files. An empty name, as of a branch with no commit yet, has none."""
    rows = (row.split("\t", 1) for row in names_in(git("ls-tree", "-r", "-z", commit) if commit else b""))
    return {name: Version(int(facts.split()[0], 8), facts.split()[2]) for facts, name in rows}


def names_in(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def as_input(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))


def _git(folder: Path, workspace: Path) -> Git:
    environment = {name: value for name, value in os.environ.items() if PASSED_ON.fullmatch(name)}
    # A partial clone would fetch what it lacks, through a program of the settings' choosing.
    environment |= {"PATH": search_path(workspace), "GIT_ALLOW_PROTOCOL": "none", **as_variables(HARMLESS)}
    return Git(folder, environment, "Fix that in the repository, then try again.")
