"""Deciding which files a checkpoint copies: sources first, then ignored data, and little that can be rebuilt."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from inhouse.agent.workspace.checkpoints.snapshot import SIZE, Snapshot, Stamp, folders_of, is_file

ENVIRONMENT_NAMES = {"node_modules"}
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta/")
CACHES_AMONG_PACKAGES = ("node_modules/.cache/", "node_modules/.vite/")
CACHE_NAMES = {"__pycache__"}
CACHE_MARKS = ("CACHEDIR.TAG", "CMakeCache.txt", "build.ninja")
OUTPUT_NAMES = {
    *("build", "_build", ".build", "dist", "target", "obj", "htmlcov", ".cache", ".gradle", ".tox", ".next", ".nuxt"),
    *(".svelte-kit", ".turbo", ".parcel-cache", ".dart_tool", ".zig-cache", ".terraform", "coverage", ".nyc_output"),
}
"""A folder with such a name counts as build output only if git ignores it, and a build's recipe lies beside it."""
RECIPES = (
    *("package.json", "Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts", "build.sbt", "CMakeLists.txt"),
    *("Makefile", "meson.build", "pyproject.toml", "setup.py", "go.mod", "mix.exs", "dune-project", "Package.swift"),
    *("pubspec.yaml", "build.zig", "main.tf", "Program.cs"),
)
RUN_BY_PYTHON = (".pth", "/sitecustomize.py", "/usercustomize.py")
"""Python runs these whenever it starts, so they are copied and reported one by one, even in an environment."""
REBUILDABLE_BYTES = 32 * 2**20
"""How much a checkpoint copies of what can be rebuilt."""
LEAST_COST = 4096
"""A file counts as at least this large, since many small files are slow to copy."""


@dataclass(frozen=True)
class Rebuildable:
    """A folder of installed packages, a tool's cache or a build's output."""

    folder: str
    is_environment: bool


class Coverage:
    """Classifies names. A folder is judged as it was at the start, so no mark that a command adds changes its kind."""

    def __init__(self, start: Snapshot) -> None:
        self._start = start
        self._rebuildable: dict[str, Rebuildable | None] = {}
        self._entries: dict[str, str] = {}

    def ignored_entry(self, name: str) -> str:
        """Return the outermost ignored folder around `name`, or `name` if only it is ignored, or else nothing."""
        folder = _folder_of(name)
        if folder not in self._entries:
            self._entries[folder] = next(filter(self._start.ignored.__contains__, (*folders_of(folder), folder)), "")
        return self._entries[folder] or (name if name in self._start.ignored else "")

    def rebuildable(self, name: str) -> Rebuildable | None:
        """Return the folder that `name` can be rebuilt with, if it can."""
        return None if name.endswith(RUN_BY_PYTHON) else self.rebuildable_around(name)

    def rebuildable_around(self, name: str) -> Rebuildable | None:
        folder = _folder_of(name)
        if folder not in self._rebuildable:
            self._rebuildable[folder] = self._classify(folder, self._start.stamps)
        return self._rebuildable[folder]

    def is_environment(self, name: str) -> bool:
        found = self.rebuildable_around(name)
        return found is not None and found.is_environment

    def add_folders(self, names: Iterable[str], stamps: Mapping[str, Stamp]) -> None:
        """Classify the folders of these names that have been made since the start."""
        for folder in set(map(_folder_of, names)):
            if folder not in self._start.stamps and not self._rebuildable.get(folder):
                self._rebuildable[folder] = self._classify(folder, stamps)

    def wanted_at_start(self, files: Iterable[str], ignored_bytes: int) -> set[str]:
        """Choose among regular files. An ignored folder is copied whole or not at all, and smaller ones come first."""
        wanted = set()
        data, environments, output = (defaultdict[str, list[str]](list) for _ in range(3))
        for name in files:
            if found := self.rebuildable(name):
                (environments if found.is_environment else output)[found.folder].append(name)
            elif entry := self.ignored_entry(name):
                data[entry].append(name)
            else:
                wanted.add(name)
        wanted.update(self._smallest([data], ignored_bytes))
        wanted.update(self._smallest([environments, output], REBUILDABLE_BYTES))
        return wanted

    def _smallest(self, ranks: Iterable[Mapping[str, list[str]]], budget: int) -> list[str]:
        chosen = []
        for groups in ranks:
            for cost, names in sorted((cost_of(names, self._start.stamps), names) for names in groups.values()):
                if cost <= budget:
                    budget -= cost
                    chosen += names
        return chosen

    def _classify(self, innermost: str, now: Mapping[str, Stamp]) -> Rebuildable | None:
        is_environment = is_cache = is_output = is_ignored = False
        for folder in filter(None, (*folders_of(innermost), innermost)):
            is_new = folder not in self._start.stamps
            stamps = now if is_new else self._start.stamps
            if folder not in stamps:  # It lies above a granted path.
                continue
            is_environment |= _is_environment(folder, stamps)
            is_cache |= _is_cache(folder, stamps)
            is_output |= not is_new and _is_output(folder, stamps)
            is_ignored |= folder in self._start.ignored
            if ((is_environment or is_cache) and is_new) or ((is_environment or is_cache or is_output) and is_ignored):
                inner = f"{folder}{innermost.removeprefix(folder).partition('/')[0]}/"
                if inner.endswith(CACHES_AMONG_PACKAGES):
                    return Rebuildable(inner, is_environment=False)
                return Rebuildable(folder, is_environment)
        return None


def ignored_entries(stamps: Mapping[str, Stamp], listed: Collection[str], tracked: Collection[str]) -> frozenset[str]:
    """Return the outermost files and folders that hold no source.

    A source is `tracked`, or is `listed` as not ignored and lies outside environments and caches.
    """
    marked: dict[str, bool] = {"": False}
    for folder in (name for name in stamps if name.endswith("/")):  # A folder comes before those in it.
        is_inside = marked.get(_folder_of(folder[:-1]), False)
        marked[folder] = is_inside or _is_environment(folder, stamps) or _is_cache(folder, stamps)
    sources = {name for name in listed if not marked.get(_folder_of(name), True)}.union(tracked)
    holders = {"", *(outer for folder in set(map(_folder_of, sources)) for outer in (*folders_of(folder), folder))}
    return frozenset(
        name
        for name in stamps.keys() - sources - holders
        if (parent := _folder_of(name.removesuffix("/"))) in holders or parent not in stamps
    )


def cost_of(names: Iterable[str], stamps: Mapping[str, Stamp]) -> int:
    return sum(max(stamps[name][SIZE], LEAST_COST) for name in names if is_file(stamps.get(name)))


def _is_environment(folder: str, stamps: Mapping[str, Stamp]) -> bool:
    return _last_name(folder) in ENVIRONMENT_NAMES or any(folder + mark in stamps for mark in ENVIRONMENT_MARKS)


def _is_cache(folder: str, stamps: Mapping[str, Stamp]) -> bool:
    return _last_name(folder) in CACHE_NAMES or any(folder + mark in stamps for mark in CACHE_MARKS)


def _is_output(folder: str, stamps: Mapping[str, Stamp]) -> bool:
    beside = _folder_of(folder[:-1])
    return _last_name(folder) in OUTPUT_NAMES and any(beside + recipe in stamps for recipe in RECIPES)


def _folder_of(name: str) -> str:
    """Return the folder that holds a file. A folder gives itself."""
    return name[: name.rfind("/") + 1]


def _last_name(folder: str) -> str:
    return folder[:-1].rpartition("/")[2]
