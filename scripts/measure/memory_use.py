"""Compares a plan's memory with the real engine's peak, after 50 steps.

Usage, from the checkout: [INHOUSE_ENGINE=E] python -m scripts.measure.memory_use MODEL [CONTEXT [SHARE OF IT TO FILL]]
"""

import asyncio
import sys

from inhouse.hardware.host import probe
from inhouse.models.memory import MIB
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.launching import prepare
from inhouse.runtime.provisioning.provisioner import Provisioner
from tests.serving.launches import peak_memory


def main(name: str, context: str | None = None, fill: str = "1") -> None:
    paths = locate()
    provisioner = Provisioner(paths, load(paths.settings, model=name, context=context), probe(), Terminal())
    ready = prepare(provisioner.choose(name), provisioner)
    plan = ready.plan
    peak = asyncio.run(peak_memory(ready.launch, fill=float(fill)))
    print(f"{ready.launch.title}, context {plan.load.context}: planned {plan.ram.used / MIB:.0f} MiB, ", end="")
    print(f"peak {peak / MIB:.0f} MiB, {plan.ram.used / peak - 1:+.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
