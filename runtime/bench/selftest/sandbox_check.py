"""The check of the sandbox, on folders that are made for it."""

import tempfile
from pathlib import Path

from inhouse.runtime.bench.selftest.report import Finding, judged
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.config.sandbox import sandbox_for

SECONDS = 60
SHOWN_CHARACTERS = 300


async def sandbox(paths: Paths) -> Finding:
    """Run a command that writes one file in its workspace, and tries to change one beside that."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder).resolve() / "workspace"
        workspace.mkdir()
        beside = workspace.with_name("beside")
        beside.write_text("")
        box = sandbox_for(workspace_here(paths, workspace), paths, lambda note: None)
        try:
            command = ["/bin/sh", "-c", 'echo yes > inside; echo yes > "$0"', str(beside)]
            result = await box.run(command, SECONDS, SHOWN_CHARACTERS)
        finally:
            box.close()
        name = box.tier.name
        if not (workspace / "inside").exists():
            return Finding("failed", f"Under {name}, a command cannot write to its workspace: {result.output}")
        is_confined = not beside.read_text()
        return judged(is_confined, f"Under {name}, a command {'cannot' if is_confined else 'can'} write elsewhere.")
