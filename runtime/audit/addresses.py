"""Where a socket's address leads, and which name a message to a resolver asks for. Nothing here touches a process."""

import contextlib
import ipaddress
import os
import re
import socket
import struct
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from inhouse.models.offline import PROXIES, is_loopback

Reach = Literal["outside", "resolver", "nscd", "bus", "local"]
"""nscd and the system's bus look names up, among much else."""
NETLINK = 16
CRYPTO = 38
RESOLVER_PORTS = (53, 853, 5353, 5355)
SERVICES: dict[str, Reach] = {
    "/io.systemd.Resolve": "resolver",
    "/avahi-daemon/socket": "resolver",
    "/nscd/socket": "nscd",
    "/system_bus_socket": "bus",
}
NSCD_NAMES = (4, 5, 14)
NSCD_ADDRESSES = (6, 7)
UNNAMED = "a name"


@dataclass(frozen=True)
class Place:
    text: str
    reach: Reach
    port: int | None = None
    """The port is None for a socket file."""


def place_of(address: bytes) -> Place | None:
    """Return where a struct sockaddr leads, or None if it leads nowhere or only to the kernel."""
    family = int.from_bytes(address[:2], sys.byteorder)
    port = int.from_bytes(address[2:4])
    if len(address) < 3 or family in (socket.AF_UNSPEC, NETLINK, CRYPTO):
        return None
    if family == socket.AF_UNIX:
        path = os.fsdecode(address[2:].partition(b"\0")[0] or b"@" + address[3:].rstrip(b"\0"))
        return Place(path, next((reach for end, reach in SERVICES.items() if path.endswith(end)), "local"))
    if family not in (socket.AF_INET, socket.AF_INET6):
        return Place(f"an address of family {family}", "outside", 0)
    packed = address[4:8] if family == socket.AF_INET else address[8:24]
    if len(packed) != (4 if family == socket.AF_INET else 16):
        return None
    host = str(ipaddress.ip_address(packed))
    text = f"{host}:{port}" if family == socket.AF_INET else f"[{host}]:{port}"
    if port in RESOLVER_PORTS:
        return Place(text, "resolver", port)
    return Place(text, "local" if is_loopback(host) else "outside", port)


def proxy_ports(variables: Mapping[str, str]) -> frozenset[int]:
    """Return the ports of proxies on this machine.

    What is sent to one is on its way out, though its address is the loopback.
    """
    ports = set()
    for value in (value for name, value in variables.items() if name.lower() in PROXIES):
        with contextlib.suppress(ValueError):
            url = urlsplit(value if "//" in value else f"http://{value}")
            if is_loopback(url.hostname or ""):
                ports.add(url.port or {"http": 80, "https": 443}.get(url.scheme, 1080))
    return frozenset(ports)


def name_asked(place: Place, message: bytes) -> str | None:
    """Return the name that a message looks up, or None if it is no look-up or one that this machine answers."""
    if place.reach == "nscd":
        return _nscd_name(message)
    if place.reach == "bus":
        return UNNAMED if re.search(rb"org\.freedesktop\.(resolve1|Avahi)", message) else None
    if place.reach != "resolver":
        return None
    if place.port is None:
        found = re.search(rb'"name":\s*"([^"]+)"|RESOLVE-\S+ (\S+)', message)
        return os.fsdecode(found[1] or found[2]) if found else UNNAMED
    is_stream = int.from_bytes(message[:2]) == len(message) - 2
    return _dns_name(message[2:] if is_stream else message)


def _nscd_name(message: bytes) -> str | None:
    if len(message) < 12:
        return UNNAMED
    (kind,) = struct.unpack_from("i", message, 4)
    key = message[12:]
    if kind in NSCD_NAMES:
        name = os.fsdecode(key.partition(b"\0")[0])
    elif kind in NSCD_ADDRESSES:
        name = str(ipaddress.ip_address(key)) if len(key) in (4, 16) else ""
    else:
        return None
    return None if is_loopback(name) else name or UNNAMED


def _dns_name(query: bytes) -> str:
    labels = []
    rest = query[12:]
    while rest and 0 < rest[0] < min(64, len(rest)):
        labels.append(rest[1 : 1 + rest[0]])
        rest = rest[1 + rest[0] :]
    return os.fsdecode(b".".join(labels)) if labels and rest[:1] == b"\0" else UNNAMED
