"""The resident memory of a run and its daemon over 500 steps. The engine is scripted, and all else is real.

Usage, from the checkout: python -m scripts.measure.long_run_memory
"""

import contextlib
import subprocess
import tempfile
from pathlib import Path

import psutil

from inhouse.models.memory import MIB
from inhouse.runtime.config.paths import locate
from tests.scripted import Inhouse, call, wait_until

STEPS = 500
EVERY = 50


def step(number: int) -> str:
    file = f"field{number // 5}.py"
    return [
        call("write", path=file, content="".join(f"def sheep_{n}():\n    return {n}\n\n\n" for n in range(10))),
        call("read", path=file),
        call("edit", path=file, old="return 9", new=f"return {number + 100}"),
        call("bash", command=f"grep -n sheep {file}"),
        call("recall", query=f"How many sheep are in field {number}?"),
    ][number % 5]


def main(inhouse: Inhouse) -> None:
    (inhouse.home / "models").symlink_to(locate().models)
    settings = {"daemon": True, "memory": True, "extras": "memory-tools,todo,map,find"}
    assert inhouse("memory", "add", "The sheep are counted field by field.", **settings).status == 0
    replies = [*map(step, range(STEPS + EVERY)), "Done."]
    limits = {"max_steps": 999, "max_calls": 999, "max_tokens": 10**9}
    run = inhouse.start("run", "Count.", "--yes", replies=replies, output=subprocess.DEVNULL, **settings, **limits)
    with (inhouse.engine / "requests.jsonl").open("rb") as asked:
        count = 0

        def has_reached(steps: int) -> bool:
            nonlocal count
            assert run.poll() is None, "the run has ended"
            count += asked.read().count(b"\n")
            return count >= steps

        for steps in range(EVERY, STEPS + 1, EVERY):
            wait_until(lambda steps=steps: has_reached(steps))
            client, daemon = (
                psutil.Process(pid).memory_info().rss / MIB for pid in (run.pid, inhouse.daemons[0]["pid"])
            )
            print(f"{steps} steps: {client:.0f} MiB in the run and {daemon:.0f} in the daemon, {client + daemon:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Inhouse(Path(folder))) as command:
        main(command)
