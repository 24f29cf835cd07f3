"""Time checkpoints against git status, in a made-up repository. See docs/measurements.md.

Usage, from the checkout: python -m scripts.measure.checkpoint_speed [FILES [FILES_IN_A_FOLDER]]
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from inhouse.agent.workspace.checkpoints.recorder import Caps, Checkpoints
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.locks import Locks

ROUNDS = 15


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def main(scratch: Path, count: int = 50_000, in_a_folder: int = 20) -> None:
    root = scratch / "project"
    generator = random.Random(0)
    names = [f"part{n // in_a_folder // 50}/module{n // in_a_folder}/file{n}.py" for n in range(count)]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(generator.randbytes(generator.randrange(2000)).hex("\n", 30))
    time.sleep(2)  # Both git and inhouse read a file again if it was changed just before they looked.

    def git(*arguments: str) -> None:
        settings = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "gc.auto=0"]
        subprocess.run(["git", *settings, *arguments], cwd=root, check=True, capture_output=True)

    for command in (["init"], ["add", "."], ["commit", "-m", "Start"], ["status"]):
        git(*command)
    os.sync()
    store = Store(scratch / "store", Locks(scratch / "locks"), root)
    sources = set(names)

    def session() -> Checkpoints:
        checkpoints = Checkpoints(Workspace(root), store, f"s{time.time_ns()}", Caps(2**31, 2**28, 2**28))
        checkpoints.begin(sources)
        return checkpoints

    print(f"The very first checkpoint: {timed(session):.2f} s, {store.size() / 2**20:.0f} MiB")
    running = session()
    times = {}
    assert len(running.start.blobs) == count

    def change(files: int) -> None:
        for name in generator.sample(names, files):
            (root / name).write_text(f"{generator.random()}\n")

    for _ in range(ROUNDS):  # In turns, so that a busy moment slows all alike.
        for label, files in [("nothing changed", 0), ("1 file changed", 1), ("20 files changed", 20)]:
            change(files)
            times.setdefault("git status", []).append(timed(lambda: git("status")))
            times.setdefault(f"A checkpoint, {label}", []).append(timed(running.take))
        times.setdefault("The first checkpoint of a later run", []).append(timed(session))
    for pick in (statistics.median, min):
        for label, seconds in times.items():
            ratio = pick(seconds) / pick(times["git status"])
            print(f"{pick.__name__:7}{label}: {1000 * pick(seconds):.0f} ms, {ratio:.1f} x")
    print(f"Load: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve(), *map(int, sys.argv[1:]))
