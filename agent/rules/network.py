"""The package mirrors and the hosts that commands may reach, as the user names them."""

from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, SecretStr

LOCALHOST = ("localhost", "127.0.0.1", "::1")
"""By these names a command means its own loopback, so it reaches the host's only through granted ports."""
DEFAULT_PORTS = {"http": 80, "https": 443}


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, text: str) -> "Address":
        """Read HOST:PORT, or a URL. Raise ValueError for anything else."""
        url = urlsplit(text if "://" in text else f"//{text}")
        port = url.port or DEFAULT_PORTS.get(url.scheme)
        if not (url.hostname and port):
            raise ValueError("it needs a host and a port, as in git.corp.example:443")
        return cls(url.hostname, port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _check_host(text: str) -> str:
    address = Address.of(text)
    if str(address) != text.lower() or "*" in text:
        raise ValueError("it must be one host and its port, as in git.corp.example:443")
    if address.host in LOCALHOST:
        raise ValueError("a server on this machine is granted with ports")
    return str(address)


def _check_url(text: str) -> str:
    url = urlsplit(text)
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError("commands see a mirror's URL, so it cannot have a login or a query: use mirror_logins")
    if url.scheme not in DEFAULT_PORTS or not url.hostname or not all("!" <= character <= "~" for character in text):
        raise ValueError("a mirror's URL begins with https:// or http:// and a host, and has no spaces or accents")
    Address.of(text)
    return text.removesuffix("/") + "/"


def _check_login_host(host: str) -> str:
    if host.lower() in LOCALHOST:
        raise ValueError(f"commands reach {host} directly, so it gets no login: use this machine's name or address")
    if "/" in host or host.count(":") == 1:
        raise ValueError("each key is only a host's name, as in nexus.corp.example")
    return host.lower()


def _check_login(login: SecretStr) -> SecretStr:
    if not login.get_secret_value().isprintable():
        raise ValueError("a login is USER:PASSWORD or a token, on one line")
    return login


def _check_certificates(file: Path) -> Path:
    if not file.is_absolute():
        raise ValueError("ca must begin with /")
    return file


def as_tuple(value: object) -> object:
    return (value,) if isinstance(value, str) else value


Hosts = Annotated[tuple[Annotated[str, AfterValidator(_check_host)], ...], BeforeValidator(as_tuple)]
Url = Annotated[str, AfterValidator(_check_url)]
Logins = dict[Annotated[str, AfterValidator(_check_login_host)], Annotated[SecretStr, AfterValidator(_check_login)]]


class Mirrors(BaseModel):
    """Where each kind of package comes from."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    pypi: Url | None = None
    npm: Url | None = None
    cargo: Url | None = None
    go: Url | None = None
    more: Annotated[tuple[Url, ...], BeforeValidator(as_tuple)] = ()
    """Other places to download from, such as those that the mirrors link or redirect to."""
    ca: Annotated[Path, AfterValidator(_check_certificates)] | None = None
    """The company's certificate authority, if the system does not trust it already."""

    @property
    def urls(self) -> list[str]:
        return [url for url in (self.pypi, self.npm, self.cargo, self.go, *self.more) if url]
