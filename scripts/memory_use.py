"""Compares a plan's memory with the real engine's peak, after 50 steps.

Usage, from the checkout: python -m scripts.memory_use MODEL [CONTEXT [SHARE OF IT TO FILL]]
"""

import asyncio
import sys

from inhouse.hardware.host import probe
from inhouse.models.memory import MIB
from inhouse.runtime.paths import locate
from inhouse.runtime.settings import load
from inhouse.runtime.supplies import Supplies
from inhouse.runtime.terminal import Terminal
from tests.serving.launches import peak_memory


def main(name: str, context: str | None = None, fill: str = "1") -> None:
    paths = locate()
    supplies = Supplies(paths, load(paths.settings, context=context), probe(), Terminal())
    choice = supplies.choose(name)
    path, plan = supplies.model(choice).path, supplies.chooser.launch(choice, slots=1)
    peak = asyncio.run(peak_memory(supplies.engine(), path, plan, fill=float(fill)))
    print(f"{name}, context {plan.load.context}: planned {plan.ram.used / MIB:.0f} MiB, ", end="")
    print(f"peak {peak / MIB:.0f} MiB, {plan.ram.used / peak - 1:+.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
