"""The bare engine's speed: llama-bench, with the options of a plan."""

import json
import statistics
import subprocess
from collections.abc import Collection
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.runtime.bench.workloads import REPLY_TOKENS
from inhouse.serving.engines.llama.options import placing
from inhouse.serving.engines.process import environment
from inhouse.serving.planning.plan import Plan


def rates(
    program: Path, model: Path, plan: Plan, prompt: int, depths: Collection[int], rounds: int
) -> dict[int, float]:
    """Return tokens a second: of decoding at each depth, and under the key 0 of reading a prompt."""
    load = plan.load
    options = [
        *("--model", str(model), "--threads", str(plan.threads), "--ubatch-size", str(load.batch)),
        *("--flash-attn", str(int(load.flash_attention))),
        *("--cache-type-k", load.cache_type, "--cache-type-v", load.cache_type),
        *("--device", "/".join(card.gpu.device for card in plan.cards) or "none"),
        *(word.replace(",", "/") for word in placing(plan)),  # A comma would ask for several tests.
        *("--repetitions", str(rounds), "--output", "json"),
    ]
    tests = (["-p", str(prompt), "-n", "0"], ["-p", "0", "-n", str(REPLY_TOKENS), "-d", ",".join(map(str, depths))])
    found: dict[int, float] = {}
    for test in tests:
        done = subprocess.run([program, *options, *test], capture_output=True, errors="replace", env=environment())
        try:
            done.check_returncode()
            found |= {row["n_depth"]: statistics.median(row["samples_ts"]) for row in json.loads(done.stdout)}
        except (subprocess.CalledProcessError, ValueError, LookupError, TypeError) as error:
            last_line = "".join(done.stderr.splitlines()[-1:])[:300]
            raise Problem(f"{program} failed: {last_line or error}", "inhouse's own figures stand alone.") from error
    return found
