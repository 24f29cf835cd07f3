"""Linux's ptrace and seccomp, as far as the recorder needs them. Neither takes root."""

import ctypes
import errno
import os
import struct
from dataclasses import dataclass
from typing import Literal

from inhouse.agent.sandbox.tiers import confine
from inhouse.agent.sandbox.tiers.confine import ALLOW, IF_EQUAL, LIBC, RETURN, X32

MORE_NUMBERS = {"x86_64": {"bind": 49, "prctl": 157}, "aarch64": {"bind": 200, "prctl": 167}}
NUMBERS = confine.CALLS | MORE_NUMBERS.get(os.uname().machine, {})
WATCHED = ("socket", "connect", "bind", "listen", "sendto", "sendmsg", "sendmmsg", "seccomp", "prctl")
NAMES = {NUMBERS[name]: name for name in WATCHED if name in NUMBERS}
FOREIGN = "foreign"
"""This stands for any call of another architecture, such as a 32-bit program's."""

# For seccomp.
TRACE = 0x7FF00000
PR_SET_SECCOMP = 22
MODE_FILTER = 2

# ptrace's requests.
CONTINUE = 7
STEP = 24
EVENT_MESSAGE = 0x4201
SEIZE = 0x4206
INTERRUPT = 0x4207
LISTEN = 0x4208
CALL_INFO = 0x420E

# ptrace's options.
MARK_CALLS = 0x1
FOLLOW_CHILDREN = 0xE
REPORT_EXEC = 0x10
REPORT_SECCOMP = 0x80
KILL_WITH_US = 0x100000
OPTIONS = MARK_CALLS | FOLLOW_CHILDREN | REPORT_EXEC | REPORT_SECCOMP | KILL_WITH_US

# Why a traced thread has stopped.
EXEC_EVENT = 4
SECCOMP_EVENT = 7
STOP_EVENT = 128
CALL_STOP = 0x85

ANY_TRACEE = 0x60000000
"""This has waitpid wait for threads as well as processes, and for none that another thread of ours started."""


@dataclass(frozen=True)
class SystemCall:
    stage: Literal["entry", "exit", "filter"]
    name: str = ""
    """The name is empty for a call that is not watched."""
    arguments: tuple[int, ...] = ()
    result: int = 0


def ptrace(request: int, thread: int, address: int = 0, data: int = 0) -> None:
    _check(LIBC.ptrace(*map(ctypes.c_long, (request, thread, address, data))))


def call_of(thread: int) -> SystemCall:
    """Return the system call that a stopped thread is making."""
    info = ctypes.create_string_buffer(88)
    ptrace(CALL_INFO, thread, len(info), ctypes.addressof(info))
    stage, architecture, number, *arguments = struct.unpack("B3xI16xq6Q8x", info.raw)
    if stage == 2:
        return SystemCall("exit", result=number)
    name = FOREIGN if architecture != NUMBERS["arch"] or number >= X32 else NAMES.get(number, "")
    return SystemCall("entry" if stage == 1 else "filter", name, tuple(arguments))


def former_id(thread: int) -> int:
    """Return the id that a thread had before it ran a new program, which gave it its process's id."""
    message = ctypes.c_ulong()
    ptrace(EVENT_MESSAGE, thread, 0, ctypes.addressof(message))
    return message.value


def read(thread: int, address: int, size: int) -> bytes:
    """Read a thread's memory.

    Less than `size` is returned where the memory ends, as it then does for the kernel too.
    """
    into = ctypes.create_string_buffer(size)
    ours, theirs = (struct.pack("QQ", start, size) for start in (ctypes.addressof(into), address))
    one = ctypes.c_ulong(1)
    count = LIBC.process_vm_readv(thread, ours, one, theirs, one, ctypes.c_ulong(0))
    return b"" if count < 0 and ctypes.get_errno() == errno.EFAULT else into.raw[: _check(count)]


def stop_at_watched_calls() -> None:
    """Install the filter, for this process and all that it ever starts.

    Where no tracer is attached, those calls fail.
    """
    stop = (RETURN, 0, 0, TRACE)
    program = confine.preamble(other_architectures=TRACE)
    program += [step for number in NAMES for step in ((IF_EQUAL, 0, 1, number), stop)]
    program.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    _check(LIBC.prctl(confine.PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _check(LIBC.prctl(PR_SET_SECCOMP, ctypes.c_ulong(MODE_FILTER), header))


def _check(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result
