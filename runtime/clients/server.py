"""What a client has to know of the server, and asking a running one for it."""

import re
from dataclasses import dataclass

import httpx2
import jinja2

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models import offline
from inhouse.models.catalog import EMBEDDER
from inhouse.runtime.api.address import base_url, served_name
from inhouse.runtime.config.settings import Settings

ANSWER_SECONDS = 15
CONNECT_SECONDS = 5
MAX_REPLY = 32_000
"""The most tokens that a client is told to ask for, since it keeps that many of its context free."""
PATIENCE_SECONDS = 3600
"""How long a client is told to wait for a reply that is not streamed, and so shows no sign of life."""


class NoServer(Problem):
    """Nothing answers at the address as inhouse does."""


class KeyRefused(Problem):
    """The server wants a key, or another one."""


@dataclass(frozen=True)
class Server:
    url: str
    model: str
    context: int
    keyed: bool
    embedder: str = EMBEDDER

    def fill(self, template: str, **more: object) -> str:
        """Return one of the templates in clients.toml, filled in for this server."""
        limits = {"reply": min(self.context // 4, MAX_REPLY), "patience": PATIENCE_SECONDS}
        values = vars(self) | limits | {"launched": False}
        return jinja2.Environment(undefined=jinja2.StrictUndefined).from_string(template).render(values | more)


def address(given: str | None, settings: Settings) -> str:
    """Return the server's address: the one that is given, or else the one that `inhouse serve` would have."""
    url = (given or base_url(settings.host, settings.port, tls=bool(settings.tls_cert))).rstrip("/").removesuffix("/v1")
    if not re.fullmatch(r"https?://[\w.:/\[\]-]+", url):
        raise UsageProblem(f"{url!r} is not an HTTP address.", "Write it like: --url https://box.example:8765")
    return url


async def ask(url: str, key: str, model: str | None) -> Server:
    """Ask a running server for the name and context of `model`, or of its first model if none is named."""
    route = f"{url}/v1/models/{served_name(model)}" if model else f"{url}/v1/models"
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    timeout = httpx2.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS)
    try:
        async with offline.http_client(url, "the server", headers=headers, timeout=timeout) as http:
            response = await http.get(route)
        answer = response.json()
        if response.is_error:
            remedy = "Correct that, or name another server with --port or --url."
            refusal = KeyRefused if response.status_code == httpx2.codes.UNAUTHORIZED else Problem
            raise refusal(f"The server at {url} refuses: {answer['error']['message']}", remedy)
        listed = answer if model else answer["data"][0]
        name = served_name(str(listed["id"]))  # It may be pasted into a shell.
        return Server(url, name, int(listed["max_model_len"]), bool(key))
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError) as error:
        reason = f": {error}" if isinstance(error, httpx2.HTTPError) and str(error) else "."
        remedy = "Check the address, and run there: inhouse serve"
        raise NoServer(f"No server of inhouse answers at {url}{reason}", remedy) from error
