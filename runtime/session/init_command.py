"""/init: the task of drafting an AGENTS.md, with what is known of the project before the model looks."""

import os
from collections import Counter
from pathlib import Path

from inhouse.agent.code.project_checks import find_checks
from inhouse.agent.extensions import instructions, slash
from inhouse.agent.text.quoting import fenced
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.session.project_files import project_files

NEW = "Write AGENTS.md in this folder: the instructions that a coding agent gets at the start of every task here."
UPDATE = """Update {}, the instructions that a coding agent gets at the start of every task here. Read it first. \
With edit, correct what is no longer true and add what is missing. Keep the rest as it is written."""
GUIDE = """Read the README, the manifests, the CI settings and a few typical source files and tests. In at most 60 \
lines, it should say what the project is, the commands to build, test, lint and run a single test, where things are, \
and the conventions that a newcomer would get wrong. State only what the files show, and give no general advice. \
Change no other file.

Found so far, and not yet tried:"""
MOST_LISTED = 40


def command(folder: Path, paths: Paths) -> slash.Command:
    async def expand(arguments: str) -> str:
        return _task(folder, paths, arguments)

    return slash.Command("init", "Draft an AGENTS.md from what is in the project", "[update] [WISHES]", expand)


def _task(folder: Path, paths: Paths, arguments: str) -> str:
    workspace = workspace_here(paths, folder)
    if workspace.home:
        raise UsageProblem("/init describes a project, and this is your home folder.", "Start inhouse in a project.")
    # A new AGENTS.md would take the place of a CLAUDE.md, so that counts too.
    existing = next((name for name in instructions.NAMES if os.path.lexists(folder / name)), None)
    may_update = arguments.split()[:1] == ["update"]
    if existing and not may_update:
        raise UsageProblem(f"This folder has {existing} already.", "To have the agent revise it, type: /init update")
    wishes = arguments.removeprefix("update").strip() if may_update else arguments

    names = [name for name in project_files(folder) if workspace.may_read(name)]
    checks = find_checks(workspace, names)
    folders = Counter(name.partition("/")[0] for name in names if "/" in name).most_common(MOST_LISTED)
    facts = {
        "Tests": checks.tests,
        "Lint": checks.linters,
        "Files at the top": sorted(name for name in names if "/" not in name)[:MOST_LISTED],
        "Folders, with their numbers of files": [f"{name}/ ({count})" for name, count in folders],
    }
    found = "\n".join(f"{title}: {'; '.join(items) or 'none found'}" for title, items in facts.items())
    return "\n\n".join(
        filter(None, [UPDATE.format(existing) if existing else NEW, f"{GUIDE}\n{fenced(found)}", wishes])
    )
