"""What the watched calls of a process tree amount to."""

import contextlib
import os
import socket
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from inhouse.runtime.audit import kernel
from inhouse.runtime.audit.addresses import CRYPTO, NETLINK, Place, name_asked, place_of
from inhouse.runtime.audit.kernel import SystemCall

Kind = Literal["connect", "datagram", "look-up"]
INTERNET = (socket.AF_INET, socket.AF_INET6)
SCTP = 132
ADDRESS_BYTES = 128
MESSAGE_BYTES = 2048
MAX_PARTS = 1024
MMSGHDR_BYTES = 64


@dataclass(frozen=True, order=True)
class Contact:
    kind: Kind
    target: str
    program: str


@dataclass(frozen=True, order=True)
class Listener:
    address: str
    program: str
    reach: Literal["this machine", "its own namespace", "other machines"]


@dataclass
class Recording:
    proxy_ports: frozenset[int]
    attempts: Counter[Contact] = field(default_factory=Counter)
    """These are the attempts to leave this machine, whether or not they got anywhere."""
    local: Counter[Contact] = field(default_factory=Counter)
    listening: set[Listener] = field(default_factory=set)
    programs: Counter[str] = field(default_factory=Counter)
    blind: set[str] = field(default_factory=set)
    """These are the reasons why something may have been missed."""
    _peers: dict[str, Place] = field(default_factory=dict)
    _bound: dict[str, Place] = field(default_factory=dict)

    def started(self, thread: int) -> None:
        self.programs[_program(thread).partition(" ")[0]] += 1

    def called(self, thread: int, call: SystemCall) -> None:
        if call.name == kernel.FOREIGN:
            self.blind.add(f"{_program(thread)} makes the calls of another architecture.")
            return
        try:
            self._take(thread, call.name, *call.arguments)
        except PermissionError:
            kernel.call_of(thread)  # Raises for a thread that has just been killed, whose files close in the same way.
            self.blind.add(f"{_program(thread)} does not let its memory be read.")

    def returned(self, thread: int, call: SystemCall, result: int) -> None:
        """Note a call's result.

        The Landlock tier refuses the socket itself, so that a datagram never comes to name an address.
        """
        family, kind = call.arguments[:2]
        if call.name == "socket" and result < 0 and family == socket.AF_INET and kind & 0xF != socket.SOCK_STREAM:
            self.attempts[Contact("datagram", "unknown, since its socket was refused", _program(thread))] += 1

    def _take(self, thread: int, name: str, first: int, second: int, third: int, *more: int) -> None:
        if name == "socket":
            family = first & 0xFFFF
            protocol = third & 0xFFFF
            if family not in (socket.AF_UNIX, NETLINK, CRYPTO, *INTERNET) or protocol == SCTP:  # Needs no connect.
                self.attempts[Contact("datagram", f"any, by a socket of family {family}", _program(thread))] += 1
        elif name == "connect":
            if place := _place(thread, second, third):
                self._peers[_socket(thread, first)] = place
                self._note(thread, "connect", place)
        elif name == "bind":
            if place := _place(thread, second, third):
                self._bound[_socket(thread, first)] = place
                if place.port is not None and _is_datagram(thread, first):
                    self._listening(thread, place, " (UDP)")
        elif name == "listen":
            self._listening(thread, self._bound.get(_socket(thread, first), Place("0.0.0.0:0", "outside", 0)), "")
        elif name == "sendto":
            self._sending(thread, first, _place(thread, more[1], more[2]), [(second, third)])
        elif name in ("sendmsg", "sendmmsg"):
            for place, parts in _messages(thread, second, 1 if name == "sendmsg" else third & 0xFFFFFFFF):
                self._sending(thread, first, place, parts)

    def _sending(self, thread: int, descriptor: int, to: Place | None, parts: list[tuple[int, int]]) -> None:
        place = to or self._peers.get(_socket(thread, descriptor))
        if place and place.reach not in ("local", "outside"):
            message = b"".join(kernel.read(thread, start, min(size, MESSAGE_BYTES)) for start, size in parts)
            if name := name_asked(place, message):
                self.attempts[Contact("look-up", f"{name} at {place.text}", _program(thread))] += 1
        elif to:
            self._note(thread, "datagram", to)

    def _note(self, thread: int, kind: Kind, place: Place) -> None:
        is_proxy = place.reach == "local" and place.port in self.proxy_ports
        kept = self.attempts if is_proxy or place.reach in ("outside", "resolver") else self.local
        target = f"{place.text}, a proxy" if is_proxy else place.text
        kept[Contact("look-up" if place.reach == "resolver" else kind, target, _program(thread))] += 1

    def _listening(self, thread: int, place: Place, note: str) -> None:
        address = place.text + note
        program = _program(thread)
        if place.port is None:
            self.listening.add(Listener(address, program, "this machine"))
        elif _link(f"/proc/{thread}/ns/net") != _link("/proc/thread-self/ns/net"):
            self.listening.add(Listener(address, program, "its own namespace"))
        else:
            is_loopback = place.text.startswith(("127.", "[::1]"))
            self.listening.add(Listener(address, program, "this machine" if is_loopback else "other machines"))


def _place(thread: int, address: int, size: int) -> Place | None:
    return place_of(kernel.read(thread, address, min(size & 0xFFFFFFFF, ADDRESS_BYTES))) if address else None


def _messages(thread: int, headers: int, count: int) -> Iterator[tuple[Place | None, list[tuple[int, int]]]]:
    for index in range(min(count, MAX_PARTS)):
        header = kernel.read(thread, headers + index * MMSGHDR_BYTES, 32)
        if len(header) == 32:
            address, size, vector, parts = struct.unpack("QI4xQQ", header)
            listed = kernel.read(thread, vector, 16 * min(parts, 8))
            yield _place(thread, address, size), list(struct.iter_unpack("QQ", listed[: len(listed) // 16 * 16]))


def _socket(thread: int, descriptor: int) -> str:
    """Return a name for the socket that is the same for every copy of the descriptor."""
    return _link(f"/proc/{thread}/fd/{descriptor & 0xFFFFFFFF}")


def _is_datagram(thread: int, descriptor: int) -> bool:
    with contextlib.suppress(OSError):
        return os.getxattr(f"/proc/{thread}/fd/{descriptor & 0xFFFFFFFF}", "system.sockprotoname").startswith(b"UDP")
    return False


def _link(path: str) -> str:
    with contextlib.suppress(FileNotFoundError):
        return str(Path(path).readlink())
    return ""


def _program(thread: int) -> str:
    """Return the program's name and its first word that is no option, which tells one Python or shell from another."""
    first, *rest = os.fsdecode(Path(f"/proc/{thread}/cmdline").read_bytes()).split("\0")
    words = [Path(first).name, *[word for word in rest if not word.startswith("-")][:1]]
    return " ".join(" ".join(words).split())[:80]
