"""What the sandbox adds to a command, in a folder of 50,000 files, and how fast text is masked."""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from inhouse.agent.rules.files import built_in
from inhouse.agent.rules.policy import Level, Policy, Source
from inhouse.agent.rules.rule import Permissions
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.survey import SETTLED_NANOSECONDS
from inhouse.agent.secrets.masks import Masks
from inhouse.agent.workspace.files import Workspace

FOLDERS = 2500
FILES_IN_EACH = 20


def milliseconds(action: Callable[[], object], times: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        action()
        return 1000 * (time.perf_counter() - start)

    return statistics.median(once() for _ in range(times))


def measure(root: Path, tier: str) -> None:
    choice = Source(Level.USER, "this script", Permissions.model_validate({"sandbox": {"tier": tier}}), root)
    sandbox = Sandbox(Workspace(root, rules=Policy((built_in("defaults", root), choice))), os.environ)
    each = milliseconds(lambda: asyncio.run(sandbox.run(["true"], 60, 100)), 15)
    print(f"{tier}, {len(list(root.glob('*/*'))):,} files: {each:.0f} ms for a command that does nothing")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        tiers = sys.argv[1:] or ["bubblewrap", "landlock"]
        for tier in tiers:
            measure(root, tier)
        for number in range(FOLDERS):
            folder = root / str(number)
            folder.mkdir()
            for file in range(FILES_IN_EACH):
                (folder / f"{file}.py").touch()
        time.sleep(SETTLED_NANOSECONDS / 10**9)
        for tier in tiers:
            measure(root, tier)
    text = "".join(file.read_text() for file in Path(__file__).parents[2].glob("agent/**/*.py"))
    print(f"Masking: {len(text) / 1000 / milliseconds(lambda: Masks().masked(text), 5):.1f} MB of code a second")


if __name__ == "__main__":
    main()
