"""How much memory is in use, over the last hour."""

import contextlib
import time
from collections.abc import Iterable

import psutil

from inhouse.hardware.host import probe
from inhouse.serving.wire import Json

SECONDS = 5
KEPT = 720


def reading(pools: Iterable[int]) -> Json:
    """Return the memory in use now.

    `pools` are the processes that own engines, whose weights are mapped files, which the host counts as free.
    """
    host = probe()
    engines = 0
    for pid in pools:
        with contextlib.suppress(psutil.Error):
            engines += sum(child.memory_info().rss for child in psutil.Process(pid).children(recursive=True))
    cards = [{"name": gpu.name, "total": gpu.memory, "used": gpu.memory - gpu.memory_free} for gpu in host.gpus]
    return {"at": time.time(), "total": host.ram, "used": host.ram - host.ram_free, "engines": engines, "cards": cards}
