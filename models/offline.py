"""The one gate before every download and every server that the user names. See docs/air-gap.md."""

import contextlib
import ipaddress
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from inhouse.hardware.errors import Problem

if TYPE_CHECKING:
    import httpx2

PROXIES = ("http_proxy", "https_proxy", "all_proxy")
MIRRORS = ("HF_ENDPOINT", "PIP_INDEX_URL", "INHOUSE_LLAMA_RELEASES")
BUNDLE = "Bring it over in a bundle. On a connected machine, run: inhouse bundle create FILE"


class Refused(Problem):
    """The offline policy forbids the connection, so no other source or second try will do better."""


@dataclass(frozen=True)
class Policy:
    source: str
    """The file or variable that set the policy."""
    allowed: Sequence[str] = ()
    """The names, addresses and networks that are on this side of the air gap."""


_imposed: Policy | None = None


def impose(policy: Policy) -> None:
    """Set the policy for the rest of this process. Settings that are loaded later cannot lift or widen it."""
    global _imposed
    _imposed = _imposed or policy


def imposed() -> Policy | None:
    return _imposed


def before_download(what: str) -> None:
    """Raise Refused if inhouse is offline."""
    if _imposed:
        raise Refused(f"inhouse is offline, by {_imposed.source}, so it will not download {what}.", BUNDLE)


def before_contact(host: str, what: str) -> None:
    """Raise Refused if inhouse is offline and the policy does not allow `host`."""
    if _imposed and not is_inside(host):
        raise Refused(
            f"inhouse is offline, by {_imposed.source}, so it will not contact {what} at {host}.",
            "If that host is on your side of the gap, have it listed in offline_allow. "
            "To bring models and servers to this machine, run on a connected one: inhouse bundle create FILE",
        )


def http_client(url: "str | httpx2.URL", what: str, **options: Any) -> "httpx2.AsyncClient":
    """Return a client for the server at `url`, which checks every request and redirect against the policy.

    A server that is inside the air gap is reached without a proxy.
    """
    import httpx2

    async def admit(request: httpx2.Request) -> None:
        before_contact(request.url.host, what)

    host = httpx2.URL(url).host
    before_contact(host, what)
    direct = httpx2.AsyncHTTPTransport() if is_inside(host) else None  # Unlike trust_env, it keeps SSL_CERT_FILE.
    return httpx2.AsyncClient(transport=direct, event_hooks={"request": [admit]}, **options)


def keep_from_proxy() -> None:
    """Add the loopback, and any mirror on it, to no_proxy. This is for the clients that we do not make, such as pip."""
    if any(name.lower() in PROXIES for name in os.environ):
        listed = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")).replace(",", " ").split()
        if "*" not in listed:  # Most clients take it for everything only when it stands alone.
            mirrors = re.findall(r"://(?:[^/@]*@)?([\d.]+)", " ".join(os.environ.get(name, "") for name in MIRRORS))
            listed += ["localhost", "127.0.0.1", "::1", *filter(is_loopback, mirrors)]
            os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(dict.fromkeys(listed))))


def is_inside(host: str) -> bool:
    """Return whether `host` is the loopback or is allowed by the policy.

    A name is judged as it is written, since looking it up would already send something.
    """
    return is_loopback(host) or any(_covers(entry, host) for entry in (_imposed.allowed if _imposed else ()))


def is_loopback(host: str) -> bool:
    if address := _address(host):
        return address.is_loopback or address.is_unspecified
    return host.lower() == "localhost"


def _covers(entry: str, host: str) -> bool:
    with contextlib.suppress(ValueError):
        network = ipaddress.ip_network(entry, strict=False)
        address = _address(host)
        return address is not None and address in network
    return entry.lower().removesuffix(".") == host.lower().removesuffix(".")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with contextlib.suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return address.ipv4_mapped or address
    with contextlib.suppress(OSError, ValueError):
        return ipaddress.IPv4Address(socket.inet_aton(host))  # As the resolver does, which takes 127.1 too.
    return None
