"""inhouse connect"""

import asyncio
import contextlib
import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files

import httpx2
import jinja2

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import probe
from inhouse.models import offline
from inhouse.models.catalog import EMBEDDER, Entry
from inhouse.models.profile import AGENT_CONTEXT
from inhouse.runtime.api.address import base_url, served_name
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.planning.planner import least_context

ANSWER_SECONDS = 5
MAX_REPLY = 32_000
"""The most tokens that a client is told to ask for, since it keeps that many of its context free."""


def connect(client: str, url: str | None, flags: Mapping[str, object]) -> int:
    clients = tomllib.loads(files(__package__).joinpath("clients.toml").read_text(encoding="utf-8"))
    wanted = re.sub(r"[ _]", "-", client.lower()).removesuffix("-cli").removesuffix("-agent")
    found = next((name for name in clients if wanted in (name, name.replace("-", ""), name.split("-code")[0])), None)
    if found is None:
        raise UsageProblem(f"There are no settings for {client!r}.", f"Choose one of: {', '.join(clients)}")
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings, **flags)
    url = (url or base_url(settings.host, settings.port, tls=bool(settings.tls_cert))).rstrip("/").removesuffix("/v1")
    if not re.fullmatch(r"https?://[\w.:/\[\]-]+", url):
        raise UsageProblem(f"{url!r} is not an HTTP address.", "Write it like: --url https://box.example:8765")
    key = settings.api_key.get_secret_value()
    # A server that cannot be asked may still be holding the memory.
    provisioner = Provisioner(paths, settings, probe().idle(), terminal, slots=settings.parallel)
    choice = provisioner.choose(settings.model) if settings.model else None
    if served := asyncio.run(_served(url, key, choice)):
        name, context = served
    else:
        name, context = _planned(provisioner, choice or provisioner.choose(None))
        terminal.note(f"No server at {url} lists {name}, so its context is an estimate. Run this again once one does.")
    if context < (least := clients[found].get("least_context", 0)):
        terminal.note(f"{found} refuses a context of {context:,} tokens. Serve a model with --context {least} or more.")
    reply = min(context // 4, MAX_REPLY)
    values = {"url": url, "model": name, "embedder": EMBEDDER, "context": context, "reply": reply}
    terminal.note(clients[found]["where"])
    template = jinja2.Template(clients[found]["settings"], undefined=jinja2.StrictUndefined)
    terminal.result(template.render(values, keyed=bool(key)))
    return 0


async def _served(url: str, key: str, model: Entry | None) -> tuple[str, int] | None:
    """Return the name and context that a running server gives `model`, or its first model if none is named."""
    route = f"{url}/v1/models/{served_name(model.name)}" if model else f"{url}/v1/models"
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with contextlib.suppress(Problem, httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError):
        async with offline.http_client(url, "the server", headers=headers, timeout=ANSWER_SECONDS) as http:
            answer = (await http.get(route)).raise_for_status().json()
        listed = answer if model else answer["data"][0]
        return served_name(str(listed["id"])), int(listed["max_model_len"])  # Both may be pasted into a shell.
    return None


def _planned(provisioner: Provisioner, choice: Entry) -> tuple[str, int]:
    """Return the name and context that a server on this host would give the model."""
    settings = provisioner.settings
    geometry = provisioner.library.geometry(choice) if provisioner.library.file(choice) or choice.shape else None
    if not geometry:
        return served_name(choice.name), settings.context or AGENT_CONTEXT
    context = settings.context
    with contextlib.suppress(Problem):  # The server may be meant for a larger host.
        context = provisioner.chooser.fit(choice, geometry, settings.parallel).load.context
    return served_name(choice.name), least_context(geometry.shape, context)
