"""What the proxy lets a command reach, and which requests get the user's login."""

import base64
import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr

from inhouse.agent.rules.network import LOCALHOST, Address, Mirrors

INDEX_FOLDER = re.compile(r"(?<=/)(\+?simple|index)/$")
"""A Python or Cargo mirror keeps its files beside this last folder of its URL."""
AMBIGUOUS = re.compile(r"//|/\.\.?(/|$)|[;%\\\0- ]")
"""A server may take a decoded path with one of these for another path."""
ACCOUNT = re.compile(r"(?i)-/|auth/(?!-/)")
"""Below an npm mirror, these paths are about the account, and may answer with its tokens."""


@dataclass(frozen=True)
class Access:
    mirrors: Mirrors
    logins: tuple[tuple[str, SecretStr], ...] = ()
    """Each host's name, with USER:PASSWORD or a token."""
    hosts: frozenset[Address] = frozenset()
    """The granted hosts, to which a command may send anything. They get no login."""
    has_network: bool = False

    @property
    def proxied(self) -> dict[Address, str]:
        """Return the scheme of each mirror that is reached through the proxy."""
        found = {Address.of(url): urlsplit(url).scheme for url in self.mirrors.urls}
        return {address: scheme for address, scheme in found.items() if address.host not in LOCALHOST}

    @property
    def local_ports(self) -> set[int]:
        """Return the ports of the mirrors on this machine, which are reached as granted ports are."""
        return {address.port for address in map(Address.of, self.mirrors.urls) if address.host in LOCALHOST}

    def authorization(self, address: Address, path: str) -> bytes | None:
        """Return the Authorization header for a download, if it lies within a mirror whose host has a login.

        The rest of that host gets none, since a repository manager's own API gives out keys.
        """
        login = dict(self.logins).get(address.host)
        if not login or not self._is_in_mirror(address, unquote(path)):
            return None
        secret = login.get_secret_value().encode()
        return b"Basic " + base64.b64encode(secret) if b":" in secret else b"Bearer " + secret

    def _is_in_mirror(self, address: Address, path: str) -> bool:
        folders = {url: unquote(urlsplit(url).path) for url in self.mirrors.urls if Address.of(url) == address}
        npm = folders.get(self.mirrors.npm or "")
        if AMBIGUOUS.search(path) or (npm and path.startswith(npm) and ACCOUNT.match(path, len(npm))):
            return False
        return any(path.startswith(INDEX_FOLDER.sub("", folder)) for folder in folders.values())
