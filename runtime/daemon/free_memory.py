"""The host as a plan should see it. Our own engines' memory counts as free, since they can be shared or swapped out."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import psutil

from inhouse.hardware.gpu import Gpu
from inhouse.hardware.host import Host
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon.address import version
from inhouse.runtime.daemon.link import ask_all


def host_for_planning(host: Host, paths: Paths, settings: Settings, own_pool: Mapping[str, Any] | None = None) -> Host:
    """Return a freshly probed host with our engines' memory counted as free.

    `own_pool` is the status of a pool in this process.
    """
    if settings.daemon:
        pools = _yielding(ask_all(paths, "status"))
    elif own_pool:
        pools = [own_pool]
    else:
        pools = []
    planned = sum((Counter(engine["memory"]) for pool in pools for engine in pool["engines"]), Counter[str]())
    return given_back(host, _taken(pool["pid"] for pool in pools), planned)


def given_back(host: Host, taken: Mapping[int, int], planned: Mapping[str, int]) -> Host:
    """Return the host with the engines' memory added to what is free.

    `taken` is the RAM of each of their processes, and `planned` is what their plans put on each kind of card.
    """
    alike = Counter(gpu.name for gpu in host.gpus)
    ours = [_on_card(gpu, taken, planned.get(gpu.name, 0) // alike[gpu.name]) for gpu in host.gpus]
    ram = sum(taken.values()) + sum(size for gpu, size in zip(host.gpus, ours, strict=True) if gpu.shares_ram)
    gpus = tuple(
        replace(
            gpu,
            memory_free=min(gpu.memory, gpu.memory_free + (ram if gpu.shares_ram else size)),
            holders=tuple(holder for holder in gpu.holders if holder.pid not in taken),
        )
        for gpu, size in zip(host.gpus, ours, strict=True)
    )
    return replace(host, ram_free=min(host.ram, host.ram_free + ram), gpus=gpus)


def _yielding(pools: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Return the pools whose memory can be had.

    A daemon of another version is stopped when ours starts, but keeps what is in use.
    """
    ours = [pool for pool in pools if pool["version"] == version()]
    return ours or [pool for pool in pools if all(each["state"] in ("idle", "served") for each in pool["engines"])]


def _on_card(gpu: Gpu, pids: Collection[int], planned: int) -> int:
    """Return what the processes hold on the card, or else the planned size.

    WSL2, containers and AMD's driver do not say who holds what.
    """
    return sum(holder.memory for holder in gpu.holders if holder.pid in pids) or planned


def _taken(parents: Iterable[int]) -> dict[int, int]:
    """Return the RAM of each of the parents' descendants, less mapped files, whose pages already count as free."""
    taken = {}
    for parent in parents:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(parent).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    memory = child.memory_info()
                    taken[child.pid] = memory.rss - getattr(memory, "shared", 0)
    return taken
