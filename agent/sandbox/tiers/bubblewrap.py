"""The bubblewrap tier: mounts, processes and a network of a command's own."""

import contextlib
import functools
import os
import shutil
import signal
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from inhouse.agent.sandbox.caches import locked_by_uv, mirror
from inhouse.agent.sandbox.running import Running
from inhouse.agent.sandbox.survey import ProtectedPaths
from inhouse.agent.sandbox.tiers import folding, ports
from inhouse.agent.sandbox.tiers.base import SCRATCH, Launch, Tier, lifeline
from inhouse.agent.sandbox.tiers.lasting import Layer, Overlays, backing, lasting_mounts
from inhouse.agent.sandbox.view import SYSTEM, private
from inhouse.hardware import bubblewrap, scratch
from inhouse.hardware.errors import Problem

MEMORY = Path("/dev/shm")
MAX_HIDDEN = 2400
MAX_READ_ONLY = 300
MAX_DESCRIPTORS = 500
MAX_ARGUMENTS = 8900
"""bubblewrap takes 9,000 arguments, and a process may have as few as 1,024 open files."""
BEGIN = 'ulimit -u {threads} 2>/dev/null; echo >&{line} && exec "$@" {line}>&-'
"""bubblewrap misses a kill of inhouse that comes while it is setting up. A write to inhouse's socket then fails."""
NAME_SERVICE = ("/run/systemd/resolve/stub-resolv.conf", "/run/systemd/resolve/resolv.conf", "/mnt/wsl/resolv.conf")


class Bubblewrap(Tier):
    name = "bubblewrap"
    _entry: Sequence[str] = ()
    """Leads into the run's own network, once it needs one."""

    def launch(
        self, command: Sequence[str], protected: ProtectedPaths, variables: Mapping[str, str], *, lasting: bool
    ) -> Launch:
        view = self.view
        settings = self.view.settings
        descriptors = list[int]()
        if (lasting or view.ports) and not settings.network:
            self._entry = self._shared_network
        layers = list(self._layers)
        after = contextlib.ExitStack()
        if self._overlays:
            after.callback(scratch.remove, work := self._overlays.new_work_folder())
            layers += self._overlays.layers(work)
        layers += [*self._stand_in(), *self._protecting_layers(protected, descriptors)]
        layers += (layer for folder in self.exposed_scratch() for layer in _hide(folder))
        if protected.is_read_only:
            layers = [_made_read_only(layer, (view.root, *view.writable)) for layer in layers]
        entry = () if protected.is_offline else self._entry
        environment = {**view.environment, **variables}
        # Or bubblewrap itself would load libraries from wherever these say.
        layers += [("--setenv", name, environment.pop(name)) for name in list(environment) if name.startswith("LD_")]
        layers += [bubblewrap.KERNEL_FILES, ("--remount-ro", "/", "--chdir", view.root)]
        if (settings.network and not protected.is_offline) or entry:
            layers.append(("--share-net",))
        fence = [bubblewrap.program(), *bubblewrap.ISOLATION, *_words(layers)]
        if len(fence) > MAX_ARGUMENTS:
            for descriptor in descriptors:
                os.close(descriptor)
            raise Problem(
                f"The rules restrict more files directly in {view.root} than the sandbox can protect.",
                "Move those files into a folder.",
            )
        ours, theirs = lifeline()
        begin = BEGIN.format(threads=self.threads, line=theirs)
        inside = [self._program("bash"), "-c", begin, "inhouse sandbox", *command]
        # A traced process gains no privileges, on which a set-id bubblewrap depends.
        can_trace = not Path(bubblewrap.program()).stat().st_mode & stat.S_ISUID
        words = [*entry, *fence, "--", *inside]
        return Launch(words, environment, [*descriptors, theirs], ours, _kill, after.close, traces_starter=can_trace)

    def network_entry(self) -> Sequence[str]:
        if not (self._entry or self.view.settings.network):
            raise Problem("The sandbox's network cannot be entered.", "Install nsenter (util-linux).")
        return self._entry

    def _protecting_layers(self, protected: ProtectedPaths, descriptors: list[int]) -> Iterator[Layer]:
        """Return the mounts within the checkout. A folder's comes before those inside it, which it would cover."""
        roots = self.view.workspace.roots
        crowded = folding.crowded_folders(protected.hidden, roots)
        hidden = folding.widened([path for path in protected.hidden if path.parent not in crowded], roots, MAX_HIDDEN)
        read_only = folding.widened(protected.read_only, roots, MAX_READ_ONLY)
        pinned = [folder for folder in protected.pinned if read_only.isdisjoint(folder.parents)]
        options = dict.fromkeys(pinned, "--bind")
        for entry in (entry for others in crowded.values() for entry in others):
            is_writable = any(map(entry.is_relative_to, roots)) and read_only.isdisjoint(entry.parents)
            options[entry] = "--bind" if is_writable else "--ro-bind"
        options |= dict.fromkeys(read_only, "--ro-bind")
        covers = [folder for folder in sorted(crowded) if hidden.isdisjoint((folder, *folder.parents))]
        for path in sorted({*options, *covers}):
            if not hidden.isdisjoint((path, *path.parents)):
                continue
            if path in crowded:
                yield "--tmpfs", path
            elif path.is_symlink() and path.parent in crowded:
                yield "--symlink", path.readlink(), path
            else:
                yield from self._bound(options[path], path, descriptors)
        yield from (("--remount-ro", folder) for folder in covers)
        stand_ins = {place: ("--ro-bind-try", copy, place) for place, copy in protected.replaced}
        stand_ins |= {place: ("--bind", copy, place) for place, copy in protected.writable_copies}
        yield from (stand_ins[place] for place in sorted(stand_ins))
        for path in (*protected.sockets, *sorted(hidden)):
            if path in protected.dummies:
                yield "--ro-bind", protected.dummies[path], path
            else:
                yield from _hide(path)

    def _program(self, name: str) -> str:
        """Return the path of a program of the host's, and never one from the workspace, as in .venv/bin."""
        return (
            shutil.which(name, path=self.view.host_environment.get("PATH"))
            or shutil.which(name, path=os.defpath)
            or name
        )

    @functools.cached_property
    def _layers(self) -> list[Layer]:
        """The mounts that every command gets, in the order in which they are laid over each other."""
        view = self.view
        layers: list[Layer] = [("--ro-bind-try", folder, folder) for folder in SYSTEM]
        layers += [("--ro-bind-try", file, file) for file in NAME_SERVICE if view.settings.network]
        layers += (layer for path in private(Path("/etc")) for layer in _hide(path))
        size = ("--size", view.settings.memory_mib * 2**20) if bubblewrap.has("--size") else ()
        mounts = dict[Path, Layer]()
        mounts |= {folder: (option, os.path.realpath(folder), folder) for folder, option in self._binds.items()}
        mounts |= {folder: (*size, "--tmpfs", folder) for folder in self._covers}
        for place, cache in ({} if self._overlays else self._caches).items():
            seen_at = backing(Path("/run/caches"), place)
            mirror(cache, seen_at, copy := backing(self.scratch / "caches", place), locked_by_uv(view.root, view.top))
            mounts[place] = ("--ro-bind", cache, seen_at, "--bind", copy, place)
        others = [*mounts, *self._caches]
        if view.workspace.stand_in:
            others.append(view.workspace.stand_in.origin)
        mounts |= lasting_mounts(self.scratch / "own", self._lasting, others, read_only=view.top.parent)
        if (home := Path(view.environment["HOME"])) in self._lasting:
            self.write_mirror_settings(backing(self.scratch / "own", home))
        return layers + [mounts[folder] for folder in sorted(mounts)]

    @property
    def own_tmp(self) -> Path:
        return backing(self.scratch / "own", Path("/tmp"))

    @functools.cached_property
    def _lasting(self) -> list[Path]:
        """The folders that are the sandbox's own, and keep what commands write there."""
        view = self.view
        homes = (view.home, Path(view.environment["HOME"])) if view.home.name else ()  # An unlisted user's home is /.
        return [Path("/tmp"), Path("/var/tmp"), *filter(Path.is_absolute, homes)]

    @functools.cached_property
    def _covers(self) -> list[Path]:
        return self.view.covers_for(self.view.workspace.private)

    @functools.cached_property
    def _binds(self) -> dict[Path, str]:
        """The host's folders that are in view besides the system's, each with the option that mounts it."""
        view = self.view
        emptied = (*self._lasting, *self._covers)
        binds = {
            folder: "--ro-bind"
            for folder in (*view.toolchains, *view.readable)
            if not any(map(folder.is_relative_to, SYSTEM)) or any(map(folder.is_relative_to, emptied))
        }
        binds |= dict.fromkeys((*view.writable, view.root), "--bind")
        for cache in view.caches.values():
            if any(cache in folder.parents for folder in binds):  # Commands could move a mount's place in an overlay.
                binds.setdefault(cache, "--ro-bind")
        return binds

    @functools.cached_property
    def _caches(self) -> dict[Path, Path]:
        """The package caches, by their places in the sandbox. One that is in view anyway is left as it is."""
        home = Path(self.view.environment["HOME"])
        places = {home / name: cache for name, cache in self.view.caches.items() if self.view.home.name}
        return {place: cache for place, cache in places.items() if not any(map(place.is_relative_to, self._binds))}

    @functools.cached_property
    def _overlays(self) -> Overlays | None:
        """The package caches' overlays, or None if there are no caches or this host cannot make them.

        They are kept in memory, since the kernel flushes an overlay's whole file system when a command ends.
        """
        if not (self._caches and bubblewrap.has("--overlay") and os.access(MEMORY, os.W_OK)):
            return None
        store = self.stack.enter_context(scratch.watched_folder(SCRATCH, MEMORY))
        trial = Overlays(store, {cache: cache for cache in self._caches.values()})
        # Each is mounted twice, as it is when a command runs beside a job.
        layers = [*trial.layers(trial.new_work_folder()), *trial.layers(trial.new_work_folder())]
        return Overlays(store, self._caches) if bubblewrap.works_with(_words(layers)) else None

    def _stand_in(self) -> Iterator[Layer]:
        """Make the origin's path lead into the worktree, so that an editable install runs the worktree's code."""
        if not (stand_in := self.view.workspace.stand_in):
            return
        worktree = stand_in.worktree
        origin = stand_in.origin
        yield "--tmpfs", origin
        if origin / ".git" in self.view.readable:  # A copy with a repository of its own must not see the origin's.
            yield "--ro-bind-try", origin / ".git", origin / ".git"
        yield from (("--symlink", entry, origin / entry.name) for entry in worktree.iterdir() if entry.name != ".git")
        yield "--remount-ro", origin
        for name in stand_in.lent:
            if (place := worktree / name).is_dir() and place.resolve() == place:
                yield "--ro-bind-try", origin / name, place

    def _bound(self, option: str, path: Path, descriptors: list[int]) -> Iterator[Layer]:
        """Yield a bind mount, by descriptor if bubblewrap can, since a job could swap the path for a link."""
        if not bubblewrap.has("--ro-bind-fd") or len(descriptors) >= MAX_DESCRIPTORS:
            yield f"{option}-try", path, path
            return
        with contextlib.suppress(FileNotFoundError):
            descriptors.append(descriptor := os.open(path, os.O_PATH))
            if Path(f"/proc/self/fd/{descriptor}").readlink() == path:
                yield f"{option}-fd", descriptor, path
            else:
                os.close(descriptors.pop())

    @functools.cached_property
    def _shared_network(self) -> Sequence[str]:
        """The words that start a command in the run's own network.

        A process that does nothing holds it, so that a command can reach a server that a job has started.
        """
        if isinstance(self.neighbour, Bubblewrap) and not self.neighbour.view.settings.network:
            return self.neighbour._shared_network
        namespaces = ["--unshare-user", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]
        command = [bubblewrap.program(), *namespaces, "/bin/sh", "-c", "echo $$; read _"]
        pipe = subprocess.PIPE
        holder = Running(Launch(command, {}, end=_kill, is_limited=False), self.view, pipe, pipe, subprocess.DEVNULL)
        self.stack.enter_context(holder.process)
        self.stack.callback(holder.stop)
        assert holder.process.stdout
        try:
            entry = ports.entry_to(int(holder.process.stdout.readline() or 0), self._program("nsenter"))
            self.stack.enter_context(ports.relayed(entry, self.view.ports))
        except Problem:
            if self.view.ports:
                raise
            return ()
        return entry if bubblewrap.works_within(entry) else ()


def _words(layers: Iterable[Layer]) -> list[str]:
    return [str(word) for layer in layers for word in layer]


def _made_read_only(layer: Layer, folders: Iterable[Path]) -> Layer:
    """Return a writable mount within one of `folders` as a read-only one, and any other layer as it is."""
    option = str(layer[0])
    if option.startswith("--bind") and any(map(Path(str(layer[2])).is_relative_to, folders)):
        return (option.replace("--bind", "--ro-bind"), *layer[1:])
    return layer


def _hide(path: Path) -> Iterator[Layer]:
    """Yield the mount that hides a path.

    Devices cannot be opened on such a mount, so a hidden file gives an error rather than nothing.
    """
    if path.is_dir():
        yield "--tmpfs", path, "--remount-ro", path
    elif os.path.lexists(path):
        yield "--ro-bind", "/dev/null", path


def _kill(pid: int) -> None:
    """Stop bubblewrap and kill its child, which dies with it only once it has been set up."""
    process = psutil.Process(pid)
    process.suspend()
    while process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE):
        os.sched_yield()
    children = process.children()
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    # It exits by itself once nothing is left inside.
    process.send_signal(signal.SIGCONT if children else signal.SIGKILL)
