"""--worktree: a second checkout of HEAD, on a branch of its own."""

import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from inhouse.agent.events import Checkout, Version
from inhouse.agent.workspace.checkpoints.snapshot import Snapshot
from inhouse.agent.workspace.files import is_environment
from inhouse.agent.workspace.git.repository import git_for, head_of, index_of
from inhouse.agent.workspace.undo.placing import place
from inhouse.hardware.errors import Problem, UsageProblem

SUBMODULE = 0o160000


def require_commit(origin: Checkout, workspace: Path) -> None:
    if not head_of(git_for(origin, workspace)):
        raise UsageProblem(f"{origin.top} has no commit to make a worktree of.", "Commit your files first.")


def add(origin: Checkout, workspace: Path, top: Path, branch: str) -> Checkout:
    return replace(check_out(origin, workspace, top, branch), lent=lend(Path(origin.top), top))


def check_out(origin: Checkout, workspace: Path, top: Path, branch: str = "", without: Path | None = None) -> Checkout:
    """Make a worktree of HEAD at `top`.

    The files are the commit's own bytes: git's checkout would run filters and convert line endings.
    """
    git = git_for(origin, workspace)
    head = ("--no-track", "-b", branch) if branch else ("--detach",)
    git("worktree", "add", "--quiet", "--no-checkout", *head, str(top), "HEAD")
    git_dir = git.text("rev-parse", "--resolve-git-dir", str(top / ".git"))
    made = replace(
        origin, top=str(top), git_dir=git_dir, branch=branch, origin=origin.top, head=branch and f"refs/heads/{branch}"
    )
    git = git_for(made, workspace)
    git("read-tree", "HEAD")
    allowed = stat.S_IMODE(top.stat().st_mode)  # What the umask leaves.
    targets: dict[str, Version | None] = {}
    for name, entry in index_of(git).items():
        if without and Path(name).is_relative_to(without):
            continue
        if entry.mode == SUBMODULE:
            targets[f"{name}/"] = Version(allowed)
        else:
            wanted = 0o777 if entry.mode & stat.S_IXUSR else 0o666
            targets[name] = Version(stat.S_IFMT(entry.mode) | wanted & allowed, entry.blob)
    for name, reason in place(top, targets, Snapshot(), git.contents).items():
        raise Problem(f"{top / name} cannot be written: {reason}.", f"Remove the worktree {top}, and try again.")
    git("update-index", "-q", "--refresh", fine=(0, 1))
    return made


def lend(origin: Path, top: Path) -> tuple[str, ...]:
    """Makes a place in the worktree for each of the origin's folders of installed packages."""
    lent = tuple(str(folder) for folder in _installed(origin, top, Path()))
    for name in lent:
        (top / name).mkdir()
    return lent


def _installed(origin: Path, worktree: Path, folder: Path) -> Iterator[Path]:
    """Yield the origin's virtual environments and node_modules."""
    for entry in sorted((origin / folder).iterdir()):
        name = folder / entry.name
        if not entry.is_dir() or (worktree / name).is_symlink():
            continue
        if (worktree / name).is_dir():
            yield from _installed(origin, worktree, name)
        elif not (worktree / name).exists() and (entry.name == "node_modules" or is_environment(entry)):
            yield name
