"""Build the engine, or run the checks of `inhouse doctor --test` on blank weights, as if the card had 24 GiB.

Usage: python -m scripts.gpu_check.steps build|test FOLDER
"""

import asyncio
import os
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import Host, probe
from inhouse.hardware.imagined import FOR_THE_DRIVER
from inhouse.models import offline
from inhouse.runtime.bench.selftest.report import Finding, Outcome, judged
from inhouse.runtime.bench.selftest.run import HostTest
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.engines.llama.build import SERVER
from inhouse.serving.planning.kinds import LLAMA_SERVER
from inhouse.serving.planning.tuning import Tuning
from scripts.gpu_check import blank_model, toolkit

CARD = 24 * 2**30
REHEARSAL_LAYERS = 4
"""How many layers the model has on a host with no card. They hold one of each kind."""
TUNINGS = {"plain": Tuning().without_speculation(), "speculating": Tuning(draft_head=True)}


def limited(host: Host) -> Host:
    gpus = [
        replace(gpu, memory=min(gpu.memory, CARD), memory_free=min(gpu.memory_free, CARD - FOR_THE_DRIVER))
        for gpu in host.gpus
    ]
    return replace(host, gpus=tuple(gpus))


def provisioner(tuning: Tuning | None = None) -> Provisioner:
    return Provisioner(locate(), Settings(engine=LLAMA_SERVER), limited(probe()), Terminal(), tuning)


def build() -> None:
    current = provisioner()
    if current.host.gpus:
        if not current.host.nvcc:
            raise Problem("nvcc is not on the PATH.", "Add the CUDA toolkit's bin folder to it.")
        os.environ.update(toolkit.variables(current.paths.cache / "libraries"))
    print(current.llama.install(current.progress, from_source=True))


def rejudged(name: str, finding: Finding, tuning: Tuning) -> Finding:
    """Return the finding as it holds for a bare machine and blank weights, whose guesses are right only by chance."""
    if name == "answer":
        return Finding("skipped", "Blank weights cannot answer.")
    if name == "sandbox" and not shutil.which("bwrap"):
        return Finding("skipped", "bubblewrap is not installed.")
    if name == "speculation" and finding.figures:
        return judged(finding.figures["guessed"] > 0, finding.detail, **finding.figures)
    if name == "decoding" and finding.figures and tuning.draft_head:
        return replace(finding, outcome="skipped")
    return finding


def show(outcomes: dict[str, Outcome], tuning: Tuning, name: str, found: Finding) -> None:
    finding = rejudged(name, found, tuning)
    outcomes[name] = finding.outcome
    print(f"{name.capitalize():<13}{finding.outcome:<9}{finding.detail}", flush=True)


def test(folder: Path) -> bool:
    """Write a report of each launch into `folder`, and return whether no check failed."""
    first = provisioner()
    if not first.llama.find(SERVER):
        raise Problem("The engine is not built yet.", "Run: scripts/gpu_check.sh build")
    if unseen := first.reachable(LLAMA_SERVER)[1]:  # The whole model would take too long on the CPU.
        raise Problem(unseen, "Then run the test again.")
    weights = first.paths.cache / "blank.gguf"
    blank_model.write(weights, first.llama.source(first.progress), None if first.host.gpus else REHEARSAL_LAYERS)
    folder.mkdir(parents=True, exist_ok=True)
    has_failed = False
    for title, tuning in TUNINGS.items():
        file = folder / f"{title}.json"
        print(f"\n{file}", flush=True)
        current = provisioner(tuning)
        outcomes: dict[str, Outcome] = {}
        report = asyncio.run(HostTest(current, current.choose(str(weights)), partial(show, outcomes, tuning)).run())
        checks = {name: replace(check, outcome=outcomes[name]) for name, check in report.checks.items()}
        file.write_text(replace(report, checks=checks).to_json())
        has_failed = has_failed or "failed" in outcomes.values()
    return not has_failed


def main(step: str, folder: Path) -> None:
    offline.impose(offline.Policy("gpu_check.sh"))
    if step == "build":
        build()
    elif not test(folder):
        sys.exit(Problem.exit_status)


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except Problem as problem:
        print(problem.cause, problem.remedy, file=sys.stderr)
        sys.exit(problem.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
