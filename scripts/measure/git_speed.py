"""What the sandbox's copy of .git adds to a command, in a repository of 50,000 files and 5,000 tags."""

import asyncio
import os
import subprocess
import tempfile
import time
from pathlib import Path

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.survey import SETTLED_NANOSECONDS
from inhouse.agent.workspace.files import Workspace
from scripts.measure.sandbox_speed import FILES_IN_EACH, FOLDERS, milliseconds

SETUP = """
git init -q; git config user.name A; git config user.email a@b; git config gc.auto 0; git add .; git commit -qm Start
for n in $(seq 5000); do echo "create refs/tags/$n HEAD"; done | git update-ref --stdin; git pack-refs --all
"""
COMMANDS = ("true", "git status", "echo x >> 0/0.py; git commit -qam More")


def measure(root: Path, command: str) -> None:
    sandbox = Sandbox(Workspace(root), os.environ)

    def run(line: str = command) -> None:
        asyncio.run(sandbox.run(["bash", "-c", line], 60, 100))

    def publish() -> None:
        for change in sandbox.git.propose():
            assert sandbox.git.publish(change)

    run("true")
    without = milliseconds(lambda: run("true"), 15)
    sandbox.git.is_enabled = True
    first = milliseconds(lambda: run("true"), 1)
    with_copy = milliseconds(lambda: run("true"), 15)
    samples = []
    for _ in range(9):
        run()
        samples.append(milliseconds(publish, 1))
    print(f"{command}: {sorted(samples)[4]:.1f} ms to check and publish")
    print(f"  An empty command: {without:.0f} ms without the copy, {with_copy:.0f} with it, {first:.0f} at first")
    sandbox.close()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        for number in range(FOLDERS):
            (root / str(number)).mkdir()
            for file in range(FILES_IN_EACH):
                (root / f"{number}/{file}.py").touch()
        subprocess.run(["bash", "-ec", SETUP], cwd=root, check=True)
        time.sleep(SETTLED_NANOSECONDS / 10**9)
        for command in COMMANDS:
            measure(root, command)


if __name__ == "__main__":
    main()
