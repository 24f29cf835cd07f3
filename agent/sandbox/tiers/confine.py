"""A program that runs a command under Landlock and seccomp. Usage: confine.py DESCRIPTOR COMMAND...

The descriptor gives the plan, in JSON. Landlock knows ports but not addresses, and on most kernels no Unix sockets. So
seccomp hands each connect and listen to this process, which judges it and then makes the call itself, on a copy of the
arguments: the command cannot change them after the check. The calls that write files are passed on to inhouse.
"""

import contextlib
import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
import socket
import stat
import struct
import sys
import threading
from collections.abc import Iterator
from typing import Any

LIBC = ctypes.CDLL(None, use_errno=True)
NAMES = ("arch", "socket", "socketpair", "connect", "listen", "sendto", "sendmsg", "sendmmsg", "seccomp", "add_key")
NUMBERS = {
    "x86_64": (0xC000003E, 41, 53, 42, 50, 44, 46, 307, 317, 248),
    "aarch64": (0xC00000B7, 198, 199, 203, 201, 206, 211, 269, 277, 217),
}
CALLS = dict(zip(NAMES, NUMBERS.get(os.uname().machine, ()), strict=False))
JUDGED = ("socket", "socketpair", "connect", "listen")
IO_URING_SETUP = 425
PIDFD_GETFD = 438
CREATE_RULESET = 444
ADD_RULE = 445
RESTRICT_SELF = 446
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_FILE, MAKE_CHAR, MAKE_REG, MAKE_BLOCK, TRUNCATE = (
    1 << bit for bit in (0, 1, 2, 3, 5, 6, 8, 11, 14)
)
HANDLED = (1 << 15) - 1
OF_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
RIGHTS = {
    "list": READ_DIR,
    "read": EXECUTE | READ_FILE | READ_DIR,
    "write": HANDLED & ~(MAKE_CHAR | MAKE_BLOCK),
    "share": READ_FILE | WRITE_FILE | TRUNCATE | MAKE_REG | REMOVE_FILE,
}
FIRST_WITH_SCOPES = 6
SCOPE_SIGNAL = 2

LOAD = 0x20
IF_EQUAL = 0x15
IF_AT_LEAST = 0x35
IF_ANY_BIT = 0x45
RETURN = 0x06
ALLOW = 0x7FFF0000
NOTIFY = 0x7FC00000
FAIL = 0x00050000
NEW_LISTENER = 8
WAIT_KILLABLE = 32
CONTINUE = 1
MSG_FASTOPEN = 0x20000000
X32 = 0x40000000
RECEIVE = 0xC0502100
SEND = 0xC0182101
IS_VALID = 0x40082102
SET_FLAGS = 0x40082104
SYNC_WAKE_UP = 1
KEEP_SPECULATION = 4
"""Without this flag, some kernels slow a filtered process down."""
GO_ON = b"+"
NOTICE = "QI4xi12x6Q"
"""A paused call: its ticket, its thread, its number and its arguments."""
Instruction = tuple[int, int, int, int]
LOOPBACK_6 = (bytes(16), bytes(15) + b"\1")
MAPPED_4 = bytes(10) + b"\xff\xff"
LISTENING = "0A"


def _checked(result: int) -> int:
    if result < 0:
        raise _error(ctypes.get_errno())
    return result


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _syscall(*arguments: int | bytes | None) -> int:
    return _checked(LIBC.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))


def version() -> int:
    """Return the version of the kernel's Landlock, or 0 if it has none or the machine's calls are unknown."""
    with contextlib.suppress(OSError):
        return _syscall(CREATE_RULESET, None, 0, 1) if CALLS and sys.platform == "linux" else 0
    return 0


def _restrict_files(rules: list[tuple[str, str]]) -> None:
    handled = struct.pack("QQQ", HANDLED, 0, SCOPE_SIGNAL if version() >= FIRST_WITH_SCOPES else 0)
    ruleset = _syscall(CREATE_RULESET, handled, len(handled), 0)
    for kind, path in rules:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            rights = RIGHTS[kind] & (HANDLED if stat.S_ISDIR(os.fstat(place).st_mode) else OF_FILES)
            _syscall(ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, place), 0)
            os.close(place)
    _syscall(RESTRICT_SELF, ruleset, 0)


def as_int(argument: int) -> int:
    return ctypes.c_int(argument).value


def forgo_privileges() -> None:
    """Keep this thread's programs from gaining privileges, without which it may install no filter."""
    _checked(LIBC.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))


def on_call(number: int, action: int) -> list[Instruction]:
    return [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, action)]


def on_flags(number: int, argument: int, flags: int, action: int) -> list[Instruction]:
    """Return the instructions that take `action` if a call's argument has any of `flags`, and allow it otherwise."""
    test = [(IF_EQUAL, 0, 4, number), (LOAD, 0, 0, 16 + 8 * argument), (IF_ANY_BIT, 0, 1, flags)]
    return [*test, (RETURN, 0, 0, action), (RETURN, 0, 0, ALLOW)]


def preamble(other_architectures: int) -> list[Instruction]:
    """Return the start of a filter. It turns io_uring off, since no filter sees what is done through that."""
    other = (RETURN, 0, 0, other_architectures)
    program = [
        (LOAD, 0, 0, 4),
        (IF_EQUAL, 1, 0, CALLS["arch"]),
        other,
        (LOAD, 0, 0, 0),
        (IF_AT_LEAST, 0, 1, X32),
        other,
    ]
    return program + on_call(IO_URING_SETUP, FAIL | errno.ENOSYS)


def _socket_filter() -> list[Instruction]:
    program = preamble(other_architectures=FAIL | errno.ENOSYS)
    for number in range(CALLS["add_key"], CALLS["add_key"] + 3):  # With request_key and keyctl.
        program += on_call(number, FAIL | errno.ENOSYS)
    for name in JUDGED:
        program += on_call(CALLS[name], NOTIFY)
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # With this flag, sending connects.
        program += on_flags(CALLS[name], flags, MSG_FASTOPEN, FAIL | errno.EOPNOTSUPP)
    return program


def answer(notices: int, notice: bytes, *, may_go_on: bool) -> None:
    """Let a paused write go on, or have it fail as on a read-only file system."""
    error, flags = (0, CONTINUE) if may_go_on else (errno.EROFS, 0)
    fcntl.ioctl(notices, SEND, struct.pack("QqiI", struct.unpack(NOTICE, notice)[0], 0, -error, flags))


def install(program: list[Instruction]) -> int:
    """Filter this thread's calls, allowing all that `program` leaves open. Return the descriptor of the paused ones."""
    program = [*program, (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    notices = _syscall(CALLS["seccomp"], 1, NEW_LISTENER | WAIT_KILLABLE | KEEP_SPECULATION, header)
    with contextlib.suppress(OSError):  # From Linux 6.6, this hands the CPU straight to the listener and back.
        fcntl.ioctl(notices, SET_FLAGS, SYNC_WAKE_UP)
    return notices


class Broker:
    def __init__(self, notices: int, plan: dict[str, Any]) -> None:
        self._notices = notices
        self._plan = plan

    def serve(self) -> None:
        judged = {CALLS[name] for name in JUDGED}
        while True:
            notice = bytearray(struct.calcsize(NOTICE))
            with contextlib.suppress(InterruptedError, FileNotFoundError):
                fcntl.ioctl(self._notices, RECEIVE, notice)
                if (fields := struct.unpack(NOTICE, notice))[2] in judged:
                    threading.Thread(target=self._answer, args=fields, daemon=True).start()
                else:
                    self._pass_on(bytes(notice))

    def _pass_on(self, notice: bytes) -> None:
        verdict = b""
        with contextlib.suppress(ConnectionError):  # inhouse has died, and the command is about to be ended.
            os.write(self._plan["tracer"], notice)
            verdict = os.read(self._plan["tracer"], 1)
        answer(self._notices, notice, may_go_on=verdict == GO_ON)

    def _answer(self, ticket: int, thread: int, call: int, *arguments: int) -> None:
        first, second, third = map(as_int, arguments[:3])
        error = errno.EINVAL
        flags = 0
        try:
            if call in (CALLS["socket"], CALLS["socketpair"]):
                error, flags = (0, CONTINUE) if self._may_open(first, second & 0xF, third) else (errno.EACCES, 0)
                return
            with _socket_of(thread, first) as theirs:
                if call == CALLS["listen"]:
                    self._listen(theirs, second)
                else:
                    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:  # noqa: PTH123
                        address = os.pread(memory.fileno(), max(0, min(third, 128)), arguments[1])
                    fcntl.ioctl(self._notices, IS_VALID, struct.pack("Q", ticket))
                    self._connect(theirs, address, thread)
            error = 0
        except OSError as failure:
            error = failure.errno or errno.EACCES
        except OverflowError:
            error = errno.EFAULT
        finally:
            with contextlib.suppress(OSError):
                fcntl.ioctl(self._notices, SEND, struct.pack("QqiI", ticket, 0, -error, flags))

    def _may_open(self, family: int, kind: int, protocol: int) -> bool:
        """Return whether a socket of this kind is allowed. A datagram can be sent anywhere without a connect."""
        if family == socket.AF_UNIX:
            return kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
        if family in (socket.AF_INET, socket.AF_INET6):
            return bool(self._plan["network"]) or (kind == socket.SOCK_STREAM and protocol in (0, socket.IPPROTO_TCP))
        return family == socket.AF_NETLINK and protocol == socket.NETLINK_ROUTE

    def _listen(self, theirs: socket.socket, backlog: int) -> None:
        if theirs.family != socket.AF_UNIX and not self._plan["network"]:
            if theirs.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).rstrip(b"\0") != b"lo":
                theirs.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            inode = os.fstat(theirs.fileno()).st_ino  # Noted in a folder, so that the run's other commands know it too.
            os.close(os.open(f"{self._plan['listeners']}/{inode}", os.O_CREAT, 0o600))
        theirs.listen(backlog)

    def _is_own(self, inode: str) -> bool:
        return os.path.exists(f"{self._plan['listeners']}/{inode}")

    def _connect(self, theirs: socket.socket, address: bytes, thread: int) -> None:
        with contextlib.ExitStack() as stack:
            if theirs.family == socket.AF_UNIX:
                path = os.fsdecode(address[2:].partition(b"\0")[0])
                if not path:
                    raise _error(errno.ECONNREFUSED)
                file = os.open(path if path.startswith("/") else f"/proc/{thread}/cwd/{path}", os.O_PATH)
                stack.callback(os.close, file)
                real = os.readlink(pinned := f"/proc/self/fd/{file}")  # noqa: PTH115
                is_inside = any(f"{real}/".startswith(f"{folder}/") for folder in self._plan["sockets"])
                if not is_inside or os.fstat(file).st_ino in self._plan["host_sockets"]:
                    raise _error(errno.EACCES)
                address = address[:2] + pinned.encode()
            elif theirs.family != socket.AF_NETLINK and not self._plan["network"]:
                self._judge_address(address)
            _checked(LIBC.connect(theirs.fileno(), address, len(address)))

    def _judge_address(self, address: bytes) -> None:
        family = int.from_bytes(address[:2], sys.byteorder)
        port = int.from_bytes(address[2:4])
        host = address[4:8] if family == socket.AF_INET else address[8:24].removeprefix(MAPPED_4)
        if host not in (*LOOPBACK_6, bytes(4)) and not (len(host) == 4 and host[0] == 127):
            raise _error(errno.ENETUNREACH)
        listeners = list(_listeners(port))
        if port not in self._plan["ports"] and not (listeners and all(map(self._is_own, listeners))):
            raise _error(errno.ECONNREFUSED)


def _listeners(port: int) -> Iterator[str]:
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{table}") as rows:  # noqa: PTH123
            yield from (row[9] for row in map(str.split, rows) if row[3] == LISTENING and row[1][-4:] == f"{port:04X}")


def _socket_of(thread: int, descriptor: int) -> socket.socket:
    with open(f"/proc/{thread}/status", "rb") as status:  # noqa: PTH123
        process = os.pidfd_open(next(int(line.split()[1]) for line in status if line.startswith(b"Tgid:")))
    try:
        copy = _syscall(PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)
    try:
        return socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise


def main(descriptor: int, command: list[str]) -> int:
    with os.fdopen(descriptor) as file:
        plan = json.load(file)
    os.set_inheritable(plan["tracer"], False)
    # Only an ancestor may look into a process, on most hosts. Root keeps no privilege through either of the two.
    _checked(LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
    forgo_privileges()
    _checked(LIBC.capset(ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), bytes(24)))
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        try:
            with contextlib.suppress(ValueError):  # The host's own is lower.
                resource.setrlimit(resource.RLIMIT_NPROC, (plan["threads"], plan["threads"]))
            _restrict_files(plan["files"])
            socket.send_fds(theirs, [b"."], [install([*_socket_filter(), *plan["traced"]])])
            for usual in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(usual, signal.SIG_DFL)
            os.execvpe(command[0], command, plan["environment"])
        except OSError as error:
            print(f"inhouse sandbox: {command[0]}: {error.strerror}", file=sys.stderr)
        finally:
            os._exit(127)
    theirs.close()
    for notices in socket.recv_fds(ours, 1, 1)[1]:
        threading.Thread(target=Broker(notices, plan).serve, daemon=True).start()
    while (ended := os.wait())[0] != child:
        pass
    return status if (status := os.waitstatus_to_exitcode(ended[1])) >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
