"""Learning which paths a command writes to, so that what the user saves meanwhile is not taken for its work.

seccomp pauses each system call that may change a file, and this module notes the path and lets the call go on. That
is no protection, since a program can change a path after it has been read. But Landlock can make nothing in the
workspace read-only, so there the calls on protected paths are refused, which stops all but a deliberate race.
"""

import concurrent.futures
import contextlib
import fcntl
import functools
import os
import select
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from inhouse.agent.sandbox.ownership import Ownership, time_of_change
from inhouse.agent.sandbox.tiers import confine

PATH_MAX = 4096
AT_FDCWD = -100
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
SETTLE_SECONDS = 0.1


class SystemCall(NamedTuple):
    x86_64: int
    aarch64: int | None
    paths: tuple[tuple[int | None, int | None], ...]
    """For each path, the positions of two arguments: the descriptor that it starts from, and its text."""
    flags: int | None = None
    """For a call that opens a file, the position of the flags that say whether it writes."""


SYSTEM_CALLS = {
    "open": SystemCall(2, None, ((None, 0),), flags=1),
    "openat": SystemCall(257, 56, ((0, 1),), flags=2),
    "openat2": SystemCall(437, 437, ((0, 1),)),
    "creat": SystemCall(85, None, ((None, 0),)),
    "truncate": SystemCall(76, 45, ((None, 0),)),
    "chmod": SystemCall(90, None, ((None, 0),)),
    "fchmod": SystemCall(91, 52, ((0, None),)),
    "fchmodat": SystemCall(268, 53, ((0, 1),)),
    "fchmodat2": SystemCall(452, 452, ((0, 1),)),
    "setxattr": SystemCall(188, 5, ((None, 0),)),  # cp and install set a mode through an access list.
    "fsetxattr": SystemCall(190, 7, ((0, None),)),
    "mkdir": SystemCall(83, None, ((None, 0),)),
    "mkdirat": SystemCall(258, 34, ((0, 1),)),
    "mknod": SystemCall(133, None, ((None, 0),)),
    "mknodat": SystemCall(259, 33, ((0, 1),)),
    "rmdir": SystemCall(84, None, ((None, 0),)),
    "unlink": SystemCall(87, None, ((None, 0),)),
    "unlinkat": SystemCall(263, 35, ((0, 1),)),
    "link": SystemCall(86, None, ((None, 1),)),
    "linkat": SystemCall(265, 37, ((2, 3),)),
    "symlink": SystemCall(88, None, ((None, 1),)),
    "symlinkat": SystemCall(266, 36, ((1, 2),)),
    "rename": SystemCall(82, None, ((None, 0), (None, 1))),
    "renameat": SystemCall(264, 38, ((0, 1), (2, 3))),
    "renameat2": SystemCall(316, 276, ((0, 1), (2, 3))),
}
NAMES = {
    number: name
    for name, call in SYSTEM_CALLS.items()
    if (number := getattr(call, os.uname().machine, None)) is not None
}
FOLLOWING_LINKS = ("open", "creat", "truncate", "chmod", "fchmodat", "setxattr")
"""How the names of the calls begin that act on a symbolic link's target."""


def instructions() -> list[confine.Instruction]:
    """Return the part of a seccomp filter that pauses the calls which may write."""
    program: list[confine.Instruction] = []
    for number, name in NAMES.items():
        flags = SYSTEM_CALLS[name].flags
        if flags is None:
            program += confine.on_call(number, confine.NOTIFY)
        else:
            program += confine.on_flags(number, flags, WRITING, confine.NOTIFY)
    return program


@dataclass(frozen=True)
class Opened:
    """A file that a thread has opened for updating, as formatters do with every file, whether or not they change it."""

    thread: int
    changed: int
    """The file's time of change when it was opened."""
    since: float


@dataclass(eq=False)
class Writes:
    """The absolute paths that one command has tried to change so far."""

    protected: Collection[str] = ()
    """The paths in and below which its writes are refused."""
    paths: set[str] = field(default_factory=set)
    renamed: set[str] = field(default_factory=set)
    """The old and new names of what it moved. All that is below them has moved too."""
    opened: dict[str, Opened] = field(default_factory=dict)
    attempted: set[str] = field(default_factory=set)
    """Every path that a call has named, whatever came of it."""
    unplaced: set[str] = field(default_factory=set)
    """The last names of the paths whose folders could not be found from outside the sandbox."""
    is_traced: bool = False
    """False where the command could not be traced, and may have written to anything."""
    ownership: Ownership | None = None
    """Only a background job has one."""

    def include(self, path: str) -> bool:
        opened = self.opened.get(path)
        if (opened and time_of_change(path) != opened.changed) or path in self.paths:
            touched: str | None = path
        else:
            touched = next(filter(self.renamed.__contains__, _with_folders(path)), None)
        return touched is not None and (not self.ownership or self.ownership.owns(path, touched))

    def may_include(self, path: str) -> bool:
        """Return whether `path` has the last name of one whose folder could not be found."""
        return path.rpartition("/")[2] in self.unplaced

    def reach(self, path: str) -> bool:
        """Return whether the command has tried to change `path`, or anything below it."""
        return any(each == path or each.startswith(f"{path}/") for each in tuple(self.attempted))

    def note(self, notice: bytes) -> bool:
        """Add the paths of a paused call, and return whether it may go on."""
        _, thread, number, *arguments = struct.unpack(confine.NOTICE, notice)
        name = NAMES[number]
        given = b""
        try:
            flags = _flags(name, thread, arguments)
            if not flags & WRITING:
                return True
            for start, text in SYSTEM_CALLS[name].paths:
                descriptor = AT_FDCWD if start is None else confine.as_int(arguments[start])
                given = b"" if text is None else _memory(thread, arguments[text], PATH_MAX).partition(b"\0")[0]
                path = _resolved(thread, descriptor, os.fsdecode(given))
                if name.startswith(FOLLOWING_LINKS) and os.path.islink(path):  # noqa: PTH114 (a Path costs more)
                    path = os.path.realpath(path)
                if not self._add(name, path, thread, flags):
                    return False
        except (OSError, OverflowError) as error:
            if given:
                self.unplaced.add(os.fsdecode(given).rstrip("/").rpartition("/")[2])
            elif isinstance(error, PermissionError):  # The host does not let one process look into another.
                self.is_traced = False
        return True

    def settle(self) -> None:
        """Count the opened files that have changed as written, and forget those that were closed unchanged."""
        files_of = functools.cache(open_files)
        for path, opened in list(self.opened.items()):
            if time.monotonic() - opened.since < SETTLE_SECONDS:
                continue
            is_closed = path not in files_of(opened.thread)
            if time_of_change(path) != opened.changed:
                self.paths.add(path)
            if is_closed or path in self.paths:
                del self.opened[path]

    def _add(self, call: str, path: str, thread: int, flags: int) -> bool:
        if call.startswith("mkdir") and os.path.lexists(path):
            return True
        self.attempted.add(path)
        if self.protected and any(each in self.protected for each in _with_folders(path)):
            return False
        if self.ownership:
            self.ownership.touch(path)
        changed = None if flags & (os.O_TRUNC | os.O_APPEND) else time_of_change(path)
        if call.startswith("rename"):
            self.renamed.add(path)
        elif changed is None or time.time_ns() - changed < SETTLE_SECONDS * 1e9:  # A write might get the same time.
            self.paths.add(path)
        else:
            if (earlier := self.opened.get(path)) and earlier.changed != changed:
                self.paths.add(path)
            self.opened[path] = Opened(thread, changed, time.monotonic())
        return True


def _with_folders(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def open_files(thread: int) -> set[str]:
    files = set()
    with contextlib.suppress(OSError):
        for entry in os.scandir(f"/proc/{thread}/fd"):
            with contextlib.suppress(OSError):
                files.add(os.readlink(entry))  # noqa: PTH115
    return files


def _flags(call: str, thread: int, arguments: list[int]) -> int:
    """Return the flags of a call that opens a file. Any other call counts as one that replaces the file's content."""
    if call == "openat2":
        return int.from_bytes(_memory(thread, arguments[2], 8), sys.byteorder)
    position = SYSTEM_CALLS[call].flags
    return os.O_TRUNC if position is None else arguments[position]


def _serve(descriptor: int, writes: Writes, answer_one: Callable[[], None]) -> None:
    """Answer the notices that arrive on `descriptor` until all that was traced has ended."""
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    settled = time.monotonic()
    while True:
        for _, event in poll.poll(1000 * SETTLE_SECONDS if writes.opened else None):
            if event & select.POLLHUP or not event & (select.POLLIN | select.POLLERR):
                return
            if event & select.POLLIN:
                answer_one()
        if time.monotonic() - settled >= SETTLE_SECONDS:
            writes.settle()
            settled = time.monotonic()


def _memory(thread: int, address: int, size: int) -> bytes:
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address)
    finally:
        os.close(descriptor)


def _resolved(thread: int, descriptor: int, given: str) -> str:
    """Return the absolute path that a thread means, with the links among its folders followed."""
    start = "root" if given.startswith("/") else "cwd" if descriptor == AT_FDCWD else f"fd/{descriptor}"
    if given.startswith("/proc/self/"):
        start = "."
        given = given.removeprefix("/proc/self/")
    folder, _, name = given.rstrip("/").rpartition("/")
    if name in ("", ".", ".."):
        folder = given
        name = ""
    opened = os.open(f"/proc/{thread}/{start}/{folder}".rstrip("/"), os.O_PATH)
    try:
        return f"{os.readlink(f'/proc/self/fd/{opened}')}/{name}".rstrip("/")  # noqa: PTH115
    finally:
        os.close(opened)


class ThreadTracer:
    """Traces the thread that calls `attach`, and every process that this thread starts from then on."""

    def __init__(self, writes: Writes) -> None:
        self._writes = writes
        self._notices = concurrent.futures.Future[int | None]()
        # A thread that the traced one started would be traced itself.
        threading.Thread(target=self._serve, daemon=True).start()

    def attach(self) -> None:
        notices = None
        # The kernel allows one listener, and a container around inhouse may have it.
        with contextlib.suppress(OSError):
            confine.forgo_privileges()
            notices = confine.install([*confine.preamble(other_architectures=confine.ALLOW), *instructions()])
            self._writes.is_traced = True
        self._notices.set_result(notices)

    def _serve(self) -> None:
        if (notices := self._notices.result()) is None:
            return

        def answer_one() -> None:
            notice = bytearray(struct.calcsize(confine.NOTICE))
            with contextlib.suppress(InterruptedError, FileNotFoundError):  # A signal cut the call short.
                fcntl.ioctl(notices, confine.RECEIVE, notice)
                confine.answer(notices, bytes(notice), may_go_on=self._writes.note(bytes(notice)))

        try:
            _serve(notices, self._writes, answer_one)
        finally:
            os.close(notices)


def relayed(writes: Writes) -> int:
    """Return a socket's descriptor, for a program with a seccomp listener of its own to pass its notices to."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def answer_one() -> None:
        notice = ours.recv(struct.calcsize(confine.NOTICE))
        ours.send(confine.GO_ON if writes.note(notice) else b"-")

    def serve() -> None:
        with ours, contextlib.suppress(OSError):
            _serve(ours.fileno(), writes, answer_one)

    writes.is_traced = True
    threading.Thread(target=serve, daemon=True).start()
    return theirs.detach()
