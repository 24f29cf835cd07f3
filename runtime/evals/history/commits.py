"""Reading a repository's commits, and telling their tests from their code. Nothing here writes to the repository."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.code.check_files import is_test, possible_scripts
from inhouse.agent.workspace.git import repository
from inhouse.agent.workspace.git.command import Git
from inhouse.hardware.errors import UsageProblem

MOST_COMMITS = 1000
MOST_FILES = 5
MOST_LINES = 300
"""A commit that changes more files or lines of code than these is too large to be one task."""

TEST_SUPPORT = re.compile(
    r"""(^|/)(testdata|__snapshots__|__mocks__|__fixtures__)/
    | (^|/)( GNUmakefile | [Mm]akefile | [Jj]ustfile | Taskfile\.ya?ml | Rakefile | \.rspec | pom\.xml | build\.gradle.*
           | pyproject\.toml | setup\.cfg | tox\.ini | \.?pytest\.(ini|toml) | noxfile\.py | (site|user)customize\.py
           | package\.json | \.npmrc | \.yarnrc.* | \.mocharc.* | (jest|vite|vitest)\.(config|setup)\.\w+
           | go\.(mod|sum|work) | Cargo\.(toml|lock) | \.cargo/config.* )$
    | (^|/)src/(_?pytest|unittest)(/|\.py$) | ^(_?pytest|unittest)(/|\.py$)""",
    re.VERBOSE,
)
"""The tests' data, the files that say how they are run, and modules that would take the place of their runner."""
NOT_CODE = re.compile(
    r"(^|/)(\.|docs?/|[A-Z_-]{4,}(\.txt)?$|requirements[\w.-]*(/|\.(txt|in)$))|\.(md|rst|adoc|lock)$|-lock\.\w+$"
)
"""Documents, tools' hidden settings, and lists of dependencies."""
CHANGED_FILE = re.compile(r"\n?(\d+|-)\t(\d+|-)\t(.*)", re.DOTALL)


def belongs_to_tests(name: str, check: str | None) -> bool:
    """Say whether a file is a test, or decides how the tests are run."""
    return is_test(name) or bool(TEST_SUPPORT.search(name)) or name in possible_scripts(check or "")


def is_code(name: str, check: str | None) -> bool:
    return not (belongs_to_tests(name, check) or NOT_CODE.search(name))


@dataclass(frozen=True)
class Commit:
    id: str
    parent: str
    subject: str
    lines: dict[str, int]
    """How many lines it changed in each file."""

    @property
    def tests(self) -> list[str]:
        return [name for name in self.lines if is_test(name) and not NOT_CODE.search(name)]

    def code(self, check: str | None) -> list[str]:
        return [name for name in self.lines if is_code(name, check)]

    def could_be_a_task(self, check: str | None, folder: str) -> bool:
        """Say whether it makes a small change to code, and only below `folder`."""
        code = self.code(check)
        is_small = len(code) <= MOST_FILES and sum(self.lines[name] for name in code) <= MOST_LINES
        return bool(code) and is_small and all(name.startswith(folder) for name in code)


@dataclass(frozen=True)
class History:
    top: Path
    git: Git

    @property
    def objects(self) -> Path:
        return self.top / self.git.text("rev-parse", "--git-path", "objects")

    def has(self, commit: str) -> bool:
        return self.git.attempt("cat-file", "-e", commit).returncode == 0

    def files(self) -> list[str]:
        return repository.names_in(self.git("ls-tree", "-rz", "--name-only", "HEAD"))

    def commits(self) -> list[Commit]:
        """Return the latest commits that have one parent, the newest first."""
        ids = self.git("rev-list", "--min-parents=1", "--max-parents=1", f"--max-count={MOST_COMMITS}", "HEAD", "--")
        options = ("--stdin", "-r", "-z", "--numstat", "--no-renames", "--format=%H %P %s")
        return list(_parsed(self.git("diff-tree", *options, given=ids)))


def history_at(folder: Path) -> History:
    """Return the history of the repository around a folder, or say why it has none to make cases from."""
    try:
        checkout = repository.find(folder, commits=False)
    except UsageProblem as problem:
        said = problem.cause.partition(": ")[2]
        remedy = "Change to the folder of a project that git tracks."
        raise UsageProblem(f"--from-history needs a git repository: {said}", remedy) from problem
    git = repository.git_for(checkout, folder)
    if not repository.head_of(git):
        raise UsageProblem(f"{checkout.top} has no commits.", "Change to a repository that has a history.")
    if git.text("rev-parse", "--is-shallow-repository") == "true":
        cause = f"{checkout.top} is a shallow clone, so its history is not here."
        raise UsageProblem(cause, "Run: git fetch --unshallow")
    return History(Path(checkout.top), git)


def _parsed(output: bytes) -> Iterator[Commit]:
    commit = None
    for part in output.split(b"\0")[:-1]:
        changed = CHANGED_FILE.fullmatch(os.fsdecode(part))
        if commit and changed:
            commit.lines[changed[3]] = sum(int(count) for count in changed.group(1, 2) if count != "-")
        else:
            if commit:
                yield commit
            name, parent, subject = part.decode(errors="replace").split(" ", 2)
            commit = Commit(name, parent, subject, {})
    if commit:
        yield commit
