"""Finding the commands with which a project checks itself. This reads a few files, and runs nothing."""

import contextlib
import json
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from inhouse.agent.code.check_files import is_vendored
from inhouse.agent.workspace.files import ToolError, Workspace

Language = Literal["python", "node", "go", "rust"]
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "go.mod", "Cargo.toml")
PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt")
NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run", "bun.lockb": "bun run"}
LINT_NAMES = ("lint", "typecheck", "type-check")
LINT_COMMANDS = {"ruff": "ruff check .", "tsc": "npx tsc --noEmit", "eslint": "npx eslint .", "go vet": "go vet ./..."}
"""How each tool is usually typed, unless that is by its name alone."""
MOST_FOLDERS = 4
SAMPLED_TESTS = 5

PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
NODE_TEST = re.compile(r"(^|/)test/.*\.[cm]?js$|[._-]test\.[cm]?js$|(^|/)test\.[cm]?js$")
BAILING_MOCHA = re.compile(r"\bmocha\b[^&|;]* (--bail|-b)\b[^&|;]*$")
"""Such a script stops at the first failure, so a test that already failed would hide the others."""
MYPY_TARGETS = re.compile(r"(?m)^\[(tool\.)?mypy\].*\n([^\[\n].*\n|\n)*?(files|packages|modules) *=")
CODE = re.compile(r"(?ms)^[ \t]*```[^\n]*\n(.*?)^[ \t]*```|`([^`\n]+)`")
TEST_COMMAND = re.compile(
    r"""(\w+=\S+\ +)* ((uv|poetry|pdm|hatch|pipenv)\ run\ |bundle\ exec\ |npx\ )?
    ( (\S*/)?pytest | (\S*/)?python[\d.]*\ -m\ (pytest|unittest(\ discover)?) | (\S*/)?python[\d.]*\ manage\.py\ test
    | (make|just|task|npm|pnpm|yarn|bun|deno|cargo|dotnet|mix|swift|mvn|gradle|\./mvnw|\./gradlew)(\ run)?\ test
    | go\ test(\ -\S+)*\ \./\.\.\. | cargo\ nextest\ run | node\ --test | jest | vitest\ run | rspec | ctest
    | ((ba)?sh\ |\./)[\w./-]*tests?(\.sh)? )
    (\ +(--?[\w=.-]+|tests?/?))*""",
    re.VERBOSE,
)
"""A command that runs a whole suite. One that names a single test is only an example."""
NOT_A_PLAIN_RUN = re.compile(r"watch|update|snapshot| -[uwkx]\b|--pdb|--lf")


@dataclass(frozen=True)
class Suite:
    """The tests of one language in one folder, with the usual command of that language for running them."""

    language: Language
    command: str
    """The command, as it is typed in `folder`."""
    folder: str = ""
    """The folder that has the manifest, with a slash at its end, or nothing for the workspace itself."""

    def from_root(self, command: str = "") -> str:
        """Return the suite's command, or another, as it is typed in the workspace."""
        return _in_folder(self.folder, command or self.command)


@dataclass(frozen=True)
class LintTool:
    """A linter or type checker that has settings in a folder."""

    name: str
    folder: str = ""
    arguments: tuple[str, ...] = ()
    """What to check, where the settings do not say."""


@dataclass(frozen=True)
class ProjectChecks:
    declared: str = ""
    """The command for all tests that the project's instructions or its Makefile name."""
    suites: tuple[Suite, ...] = ()
    linters: tuple[str, ...] = ()
    """The commands that lint or check types."""
    lint_tools: tuple[LintTool, ...] = ()
    """The programs that do so, also where a script or a Makefile starts them."""

    @property
    def tests(self) -> tuple[str, ...]:
        """The commands that together run the project's tests."""
        return (self.declared,) if self.declared else tuple(suite.from_root() for suite in self.suites)


@dataclass(frozen=True)
class _Folder:
    path: str
    names: Collection[str]
    """The files in and below the folder, named from it."""
    read_from_root: Callable[[str], str]

    def read(self, *names: str) -> str:
        """Return the texts of those of the files that exist, joined."""
        return "\n".join(self.read_from_root(self.path + name) for name in names if name in self.names)


def find_checks(workspace: Workspace, names: Collection[str]) -> ProjectChecks:
    """Return the checks of a workspace. `names` are its files, without those that git ignores."""

    def read(name: str) -> str:
        with contextlib.suppress(ToolError, OSError):
            return workspace.read(name)
        return ""

    return checks_in(names, read)


def checks_in(names: Collection[str], read: Callable[[str], str]) -> ProjectChecks:
    """Return the checks of a project, given the names of its files and a way to read one."""
    root = _Folder("", {name: None for name in names if not is_vendored(name)}, read)
    folders = _project_folders(root)
    targets = _make_targets(root)
    declared = _instructed_command(root.read(*INSTRUCTION_FILES))
    suites = tuple(suite for folder in folders for suite in _suites(folder))
    if not declared and "test" in targets:
        declared = "make test"
    elif not declared and not suites and "check" in targets:
        declared = "make check"
    linters = [f"make {name}" for name in LINT_NAMES if name in targets]
    if not linters:
        linters = [_in_folder(folder.path, command) for folder in folders for command in _linters(folder)]
    lint_tools = tuple(tool for folder in folders for tool in _lint_tools(folder))
    return ProjectChecks(declared, suites, tuple(linters), lint_tools)


def _project_folders(root: _Folder) -> list[_Folder]:
    """Return the workspace or, if it has no manifest, the folders directly in it that have one."""
    if any(name in root.names for name in MANIFESTS):
        return [root]
    parts = (name.partition("/") for name in root.names)
    paths = sorted({f"{first}/" for first, _, rest in parts if rest in MANIFESTS})
    folders = []
    for path in paths[:MOST_FOLDERS]:
        inside = {name.removeprefix(path): None for name in root.names if name.startswith(path)}
        folders.append(_Folder(path, inside, root.read_from_root))
    return folders or [root]


def _in_folder(folder: str, command: str) -> str:
    return f"cd {shlex.quote(folder.removesuffix('/'))} && {command}" if folder else command


def _instructed_command(instructions: str) -> str:
    for block, span in CODE.findall(instructions):
        for line in (block or span).splitlines():
            command = line.partition(" #")[0].strip().removeprefix("$ ")
            if TEST_COMMAND.fullmatch(command) and not NOT_A_PLAIN_RUN.search(command):
                return str(command)
    return ""


def _make_targets(folder: _Folder) -> set[str]:
    rules = re.findall(r"(?m)^([\w. -]+?) *:(?![=:])", folder.read(*MAKEFILES))
    return {target for rule in rules for target in rule.split()}


def _suites(folder: _Folder) -> Iterator[Suite]:
    if command := _python_tests(folder):
        yield Suite("python", command, folder.path)
    if command := _node_tests(folder):
        yield Suite("node", command, folder.path)
    if "go.mod" in folder.names:
        yield Suite("go", "go test ./...", folder.path)
    if "Cargo.toml" in folder.names:
        is_workspace = "[workspace]" in folder.read("Cargo.toml")
        yield Suite("rust", f"cargo test{' --workspace' if is_workspace else ''} --no-fail-fast", folder.path)


def _python_tests(folder: _Folder) -> str:
    tests = sorted(filter(PYTHON_TEST.search, folder.names), key=lambda name: (name.count("/"), name))
    if not tests:
        return ""
    has_source_folder = any(name.startswith("src/") and name.endswith(".py") for name in folder.names)
    python = "PYTHONPATH=src python3" if has_source_folder and "src/__init__.py" not in folder.names else "python3"
    if _uses_pytest(folder, tests):
        return f"{python} -m pytest"
    if "manage.py" in folder.names:
        return f"{python} manage.py test"
    place = tests[0].rpartition("/")[0]
    if place and f"{place}/__init__.py" not in folder.names:  # unittest looks for tests only in packages.
        return f"{python} -m unittest discover -s {shlex.quote(place)}"
    return f"{python} -m unittest"


def _uses_pytest(folder: _Folder, tests: list[str]) -> bool:
    if any(name.rpartition("/")[2] in ("pytest.ini", "conftest.py") for name in folder.names):
        return True
    if "pytest" in folder.read(*PYTHON_SETTINGS) or any(name.endswith("_test.py") for name in tests):
        return True
    return bool(
        re.search(r"(?m)^(import pytest|from pytest|def test|class Test\w*:)", folder.read(*tests[:SAMPLED_TESTS]))
    )


def _node_tests(folder: _Folder) -> str:
    script = _node_scripts(folder).get("test", "")
    if script and "no test specified" not in script:
        manager = _package_manager(folder)
        if not BAILING_MOCHA.search(script):
            return f"{manager} test"
        return "npm test -- --no-bail" if manager == "npm" else f"{manager} test --no-bail"
    uses_own_runner = "node:test" in folder.read(*sorted(filter(NODE_TEST.search, folder.names))[:SAMPLED_TESTS])
    return "node --test" if uses_own_runner else ""


def _node_scripts(folder: _Folder) -> dict[str, str]:
    with contextlib.suppress(ValueError, AttributeError):  # The file may hold anything.
        scripts = json.loads(folder.read("package.json").removeprefix("\ufeff")).get("scripts", {})
        return {name: script for name, script in scripts.items() if isinstance(script, str)}
    return {}


def _package_manager(folder: _Folder) -> str:
    return next((manager for lock, manager in NODE_LOCKS.items() if lock in folder.names), "npm")


def _linters(folder: _Folder) -> Iterator[str]:
    scripts = [name for name in LINT_NAMES if name in _node_scripts(folder)]
    for name in scripts:
        yield f"{_package_manager(folder).removesuffix(' run')} run {name}"
    has_script = {"eslint": "lint" in scripts, "tsc": bool(set(scripts) - {"lint"})}
    for tool in _lint_tools(folder):
        if not has_script.get(tool.name):
            yield " ".join([LINT_COMMANDS.get(tool.name, tool.name), *tool.arguments])


def _lint_tools(folder: _Folder) -> Iterator[LintTool]:
    def has(*names: str) -> bool:
        return any(name in folder.names for name in names)

    path = folder.path
    settings = folder.read(*PYTHON_SETTINGS, "mypy.ini", ".mypy.ini")
    if has("ruff.toml", ".ruff.toml") or "[tool.ruff" in settings:
        yield LintTool("ruff", path)
    elif has(".flake8") or "[flake8]" in settings:
        yield LintTool("flake8", path)
    if has("mypy.ini", ".mypy.ini") or "[tool.mypy]" in settings or "[mypy]" in settings:
        yield LintTool("mypy", path, () if MYPY_TARGETS.search(settings) else (".",))
    elif has("pyrightconfig.json") or "[tool.pyright]" in settings:
        yield LintTool("pyright", path)
    has_eslint_file = any(name.startswith(("eslint.config.", ".eslintrc")) for name in folder.names)
    if has_eslint_file or '"eslintConfig"' in folder.read("package.json"):
        yield LintTool("eslint", path)
    if has("tsconfig.app.json"):  # In Vite's and Angular's projects, tsconfig.json only refers to this.
        yield LintTool("tsc", path, ("-p", "tsconfig.app.json"))
    elif has("tsconfig.json"):
        yield LintTool("tsc", path)
    if has("go.mod"):
        yield LintTool("go vet", path)
    if has("Cargo.toml"):
        yield LintTool("cargo clippy" if has("clippy.toml", ".clippy.toml") else "cargo check", path)
