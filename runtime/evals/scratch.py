"""A case's scratch copy: a repository with one commit, and a record of that commit which the agent cannot reach."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent.workspace.files import StandIn
from inhouse.agent.workspace.git import repository, worktree
from inhouse.agent.workspace.git.command import Git, as_variables, search_path
from inhouse.hardware import programs
from inhouse.runtime.evals.cases import Case, covers
from inhouse.runtime.evals.history.commits import belongs_to_tests, is_code

NO_CONVERSIONS = "* -text -filter -ident -working-tree-encoding\n"
VERSION_FILES = ("_version.py", "version.py", "__version__.py")
IGNORED = "__pycache__/\n.pytest_cache/\n"


@dataclass(frozen=True)
class Scratch:
    root: Path
    git: Git
    """This git has the record as its repository."""
    stand_in: StandIn | None = None
    """For a case from a history, this lends the repository's environments, and hides the rest of it."""
    fixed: tuple[str, ...] = ()
    """The files of code that the real fix changed, if it is known."""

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

    def patched(self) -> list[str]:
        """Return the files in the last `patch`."""
        return self._names("diff", "--cached", "-z", "--name-only", "--no-renames", "HEAD")

    def keep_patch_without(self, names: Sequence[str]) -> None:
        """Leave only the files of the start, with the last `patch` less its changes to `names`. Ignored files go."""
        if names:
            options = ("--pathspec-from-file=-", "--pathspec-file-nul")
            self.git("reset", "-q", "HEAD", *options, given=repository.as_input(names))
        self.git("clean", "-ffdxq")
        self.git("checkout-index", "--all", "--force")
        if self.stand_in:
            for name in self.stand_in.lent:
                if (place := self.root / name).resolve() == place:
                    place.mkdir(parents=True, exist_ok=True)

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
        fixed = list[str]()
        if case.folder and case.commit:  # Without its history, which may hold the answer.
            git_dir = replace(git, folder=case.folder).text("rev-parse", "--absolute-git-dir")
            origin = repository.git_at(root, Path(git_dir), root)
            fixed = _check_out(case, origin.using(GIT_INDEX_FILE=str(top / "index"), GIT_CONFIG_GLOBAL=os.devnull))
            if case.fix_commit:
                _copy_version_files(case.folder, root)
        elif case.folder:
            shutil.copytree(case.folder, root, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
        for path, text in case.files.items():
            _write_file(root, Path(path), text)
        git("init", "-q", "--template=", "--initial-branch=main")
        info = root / ".git/info"
        info.mkdir()
        (info / "attributes").write_text(NO_CONVERSIONS)
        stand_in = None
        if case.folder and case.fix_commit:
            stand_in = StandIn(root, case.folder, worktree.lend(case.folder, root))
        lent = "".join(f"/{re.sub(r'[][*?]', '?', name)}/\n" for name in stand_in.lent) if stand_in else ""
        (info / "exclude").write_bytes(os.fsencode(IGNORED + lent))
        force = ["--force"] if case.commit or not case.folder else []
        git("add", "--all", *force)
        git("commit", "-qm", "Start", "--allow-empty")
        shutil.copytree(root / ".git", top / "record")
        try:
            yield Scratch(root, git.using(GIT_DIR=str(top / "record"), GIT_WORK_TREE=str(root)), stand_in, tuple(fixed))
        finally:
            programs.WORKSPACES.discard(root)  # Each one that is listed slows every search for a program.


def _check_out(case: Case, origin: Git) -> list[str]:
    """Write the files of the case's commit, with the tests of its fix. Return the code files that the fix changed."""
    assert case.commit
    origin("read-tree", "--no-sparse-checkout", "--no-recurse-submodules", case.commit)
    fixed = []
    if case.fix_commit:
        rows = repository.names_in(origin("diff-tree", "-r", "-z", "--no-renames", case.commit, case.fix_commit))
        tests = []
        for facts, name in zip(rows[::2], rows[1::2], strict=True):
            _, mode, _, blob, _ = facts.split()
            if belongs_to_tests(name, case.check):
                tests.append(f"{mode} {blob}\t{name}")
            elif is_code(name, case.check):
                fixed.append(name)
        origin("update-index", "-z", "--index-info", given=repository.as_input(tests))
    origin("checkout-index", "--all", "--force")
    return fixed


def _copy_version_files(origin: Path, root: Path) -> None:
    """Copy the ignored modules that installing the project has generated, which its packages import."""
    folders = {Path(name).parent for name in repository.tracked(origin) if name.endswith("__init__.py")}
    names = (folder / name for folder in folders for name in VERSION_FILES)
    for name in repository.ignored(origin, (str(name) for name in names if (origin / name).is_file())):
        source = origin.resolve() / name
        target = root / name
        if source.resolve() == source and target.resolve() == target and target.parent.is_dir() and not target.exists():
            shutil.copyfile(source, target)


def _write_file(root: Path, path: Path, text: str) -> None:
    """Write one of the case's files. A link from the case's folder must not lead it elsewhere."""
    for step in (*reversed(path.parents[:-1]), path):
        if (root / step).is_symlink():
            (root / step).unlink()
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_bytes(text.encode())
