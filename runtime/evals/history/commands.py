"""Choosing the commands that run a commit's tests."""

import shlex
from collections.abc import Collection
from pathlib import PurePosixPath

from inhouse.agent.code.project_checks import PYTHON_TEST, ProjectChecks, Suite


def narrowed(checks: ProjectChecks, tests: Collection[str]) -> str:
    """Return a command for just these files of tests, or nothing if their runner cannot be given files.

    It is quicker than the whole suite, of which some part often fails at an old commit with today's packages.
    """
    commands = []
    for suite in checks.suites:
        inside = [name.removeprefix(suite.folder) for name in sorted(tests) if name.startswith(suite.folder)]
        if command := _narrowed_suite(suite, inside):
            commands.append(suite.from_root(command))
    return all_of(commands)


def all_of(commands: Collection[str]) -> str:
    """Return a command that passes if each of these does. Each starts in the same folder."""
    if len(commands) == 1:
        return next(iter(commands))
    return " && ".join(f"({command})" for command in commands)


def in_folder(folder: str, command: str) -> str:
    if folder and command:
        return f"cd {shlex.quote(folder.removesuffix('/'))} && {command}"
    return command


def _narrowed_suite(suite: Suite, tests: list[str]) -> str:
    if suite.language == "python" and suite.command.endswith(("-m pytest", "-m unittest")):
        files = [name for name in tests if PYTHON_TEST.search(name)]
        return f"{suite.command} {shlex.join(files)}" if files else ""
    if suite.language == "go":
        packages = {f"./{PurePosixPath(name).parent}".removesuffix("/.") for name in tests if name.endswith("_test.go")}
        return f"go test {shlex.join(sorted(packages))}" if packages else ""
    return ""
