"""Telling the model where it is: the machine, the date, the repository, the project's checks and the sandbox."""

import contextlib
import datetime
import platform
from collections.abc import Collection

from inhouse.agent.code.project_checks import find_checks
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.description import describe_sandbox
from inhouse.agent.text.clipping import one_line
from inhouse.agent.text.listing import listed
from inhouse.agent.workspace.git import repository
from inhouse.hardware.errors import Problem
from inhouse.models import shipped

JOB_CHARACTERS = 80


def facts(sandbox: Sandbox, files: Collection[str], *, can_go_outside: bool) -> list[str]:
    """Return the facts, one to a line. `files` are the workspace's, without those that git ignores."""
    workspace = sandbox.workspace
    checks = find_checks(workspace, files)
    lines = [f"System: {_system()}, {platform.machine()}", f"Date: {datetime.date.today()}"]
    if not workspace.home:
        lines += [f"Project folder: {_printable(str(workspace.root))}", f"Git: {_repository(sandbox)}"]
    if workspace.added:
        folders = ", ".join(_printable(str(folder)) for folder in workspace.added)
        lines.append(f"Other folders to work in, by absolute path: {folders}")
    if checks.tests:
        lines.append(f"Tests: {'; '.join(checks.tests)}")
    if checks.linters:
        lines.append(f"Lint: {'; '.join(checks.linters)}")
    if manuals := [_printable(str(path)) for path in workspace.manuals if path != shipped.MANUAL]:
        lines.append(f"Manuals, for the file tools but not for commands: {listed(manuals)}")
    lines.append(f"Sandbox: {describe_sandbox(sandbox, can_go_outside=can_go_outside)}")
    if sandbox.jobs:
        jobs = [f"{number} ({one_line(job.line, JOB_CHARACTERS)})" for number, job in sandbox.running_jobs.items()]
        lines.append(f"Background jobs still running: {', '.join(jobs) or 'none'}")
    return [workspace.masks.masked(line) for line in lines]


def _system() -> str:
    if release := platform.mac_ver()[0]:
        return f"macOS {release}"
    with contextlib.suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.system()


def _repository(sandbox: Sandbox) -> str:
    try:
        branch, dirty = repository.status(sandbox.workspace.root)
    except Problem:
        return "no repository"
    if not dirty:
        return f"on {branch}, with nothing uncommitted"
    return f"on {branch}, with uncommitted changes to {listed([_printable(name) for name in dirty])}"


def _printable(name: str) -> str:
    """Return the name on one line, so that it cannot pass for another fact."""
    return name if name.isprintable() else repr(name)
