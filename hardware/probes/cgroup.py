"""Container limits: the tightest CPU and memory limit on the way up this process's cgroup, in v1 or v2."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

UNLIMITED = 2**62  # v1 spells "no limit" as a number just under 2**63.
MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)


@dataclass(frozen=True)
class Limits:
    cpus: float | None = None
    ram: int | None = None
    ram_free: int | None = None


def probe(root: Path) -> Limits:
    cpus: list[float] = []
    ram: list[int] = []
    free: list[int] = []
    for group in _groups(root):
        quota = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(quota) == 2 and quota[0].isdigit():
            cpus.append(int(quota[0]) / int(quota[1]))
        for limit_file, usage_file, cache_keys in MEMORY_FILES:
            limit = _number(group / limit_file)
            if 0 < limit < UNLIMITED:
                stat = _words(group / "memory.stat")
                reclaimable = sum(int(stat[stat.index(key) + 1]) for key in cache_keys if key in stat)
                ram.append(limit)
                free.append(max(0, limit - _number(group / usage_file) + reclaimable))
    return Limits(min(cpus, default=None), min(ram, default=None), min(free, default=None))


def _groups(root: Path) -> Iterator[Path]:
    """Yield the folder of each cgroup that this process is in, and of all their parents."""
    for line in filter(None, _words(root / "proc/self/cgroup", separator="\n")):
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        yield from (root / "sys/fs/cgroup" / controllers / level for level in (own, *own.parents))


def _words(file: Path, separator: str | None = None) -> list[str]:
    try:
        return file.read_text().strip().split(separator)
    except OSError:
        return []


def _number(file: Path) -> int:
    return next((int(word) for word in _words(file) if word.isdigit()), 0)
