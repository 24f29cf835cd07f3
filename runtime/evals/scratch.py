"""A case's scratch copy: a repository with one commit, and a record of that commit which the agent cannot reach."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent.workspace.git.command import Git, as_variables, search_path
from inhouse.runtime.evals.cases import Case, covers

NO_CONVERSIONS = "* -text -filter -ident -working-tree-encoding\n"
IGNORED = "__pycache__/\n.pytest_cache/\n"


@dataclass(frozen=True)
class Scratch:
    root: Path
    git: Git
    """This git has the record as its repository."""

    def patch(self) -> bytes:
        self.git("add", "--all", "--ignore-errors", fine=(0, 1, 128))  # A nested repository may have no commit.
        return self.git("diff", "--cached", "--binary", "--no-renames", "HEAD")

    @property
    def originals(self) -> list[str]:
        return self._names("ls-tree", "-rz", "--name-only", "HEAD")

    def restore(self, patterns: Sequence[str]) -> None:
        """Put the matching files back. git replaces a link in the way, where a plain write would follow it."""
        if wanted := b"\0".join(os.fsencode(name) for name in self.originals if covers(patterns, name)):
            self.git("checkout", "-qf", "HEAD", "--pathspec-from-file=-", "--pathspec-file-nul", given=wanted)

    def changed(self) -> list[str]:
        """Return the files that were there at the start and have changed."""
        return self._names("diff", "-z", "--name-only", "--no-renames", "--diff-filter=a", "HEAD")

    def _names(self, *arguments: str) -> list[str]:
        return self.git.text(*arguments).split("\0")[:-1]


@contextlib.contextmanager
def laid_out(case: Case) -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="inhouse-eval-", ignore_cleanup_errors=True) as name:
        top = Path(name).resolve()
        root = top / "project"
        root.mkdir()
        settings = {"user.name": "inhouse", "user.email": "eval@localhost", "gc.auto": "0", "maintenance.auto": "0"}
        variables = {"PATH": search_path(root), "GIT_CONFIG_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1"}
        git = Git(root, variables | as_variables(settings), f"Check the files of the case {case.id}.")
        if case.folder and case.commit:  # Without its history, which may hold the answer.
            origin = replace(git, folder=case.folder).using(GIT_INDEX_FILE=str(top / "index"))
            origin("--work-tree", str(root), "read-tree", "--reset", "-u", "--no-sparse-checkout", case.commit)
        elif case.folder:
            shutil.copytree(case.folder, root, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
        for path, text in case.files.items():
            _write_file(root, Path(path), text)
        git("init", "-q", "--template=", "--initial-branch=main")
        info = root / ".git/info"
        info.mkdir()
        (info / "attributes").write_text(NO_CONVERSIONS)
        (info / "exclude").write_text(IGNORED)
        force = ["--force"] if case.commit or not case.folder else []
        git("add", "--all", *force)
        git("commit", "-qm", "Start", "--allow-empty")
        shutil.copytree(root / ".git", top / "record")
        yield Scratch(root, git.using(GIT_DIR=str(top / "record"), GIT_WORK_TREE=str(root)))


def _write_file(root: Path, path: Path, text: str) -> None:
    """Write one of the case's files. A link from the case's folder must not lead it elsewhere."""
    for step in (*reversed(path.parents[:-1]), path):
        if (root / step).is_symlink():
            (root / step).unlink()
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_bytes(text.encode())
