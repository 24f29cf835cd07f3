"""inhouse connect"""

import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files

import jinja2

from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.host import probe
from inhouse.models.catalog import EMBEDDER
from inhouse.models.profile import AGENT_CONTEXT
from inhouse.runtime.api.address import base_url, served_name
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.planning.planner import least_context


def connect(client: str, url: str | None, flags: Mapping[str, object]) -> int:
    clients = tomllib.loads(files(__package__).joinpath("clients.toml").read_text(encoding="utf-8"))
    wanted = re.sub(r"[ _]", "-", client.lower()).removesuffix("-cli")
    found = next((name for name in clients if wanted in (name, name.replace("-", ""), name.split("-code")[0])), None)
    if found is None:
        raise UsageProblem(f"There are no settings for {client!r}.", f"Choose one of: {', '.join(clients)}")
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings, **flags)
    url = (url or base_url(settings.host, settings.port, tls=bool(settings.tls_cert))).rstrip("/").removesuffix("/v1")
    if not re.fullmatch(r"https?://[\w.:/\[\]-]+", url):
        raise UsageProblem(f"{url!r} is not an HTTP address.", "Write it like: --url https://box.example:8765")
    provisioner = Provisioner(
        paths, settings, probe().idle(), terminal
    )  # The server may be holding the memory already.
    choice = provisioner.choose(settings.model)
    known = provisioner.library.geometry(choice) if provisioner.library.file(choice) or choice.shape else None
    context = least_context(known.shape, settings.context) if known else settings.context or AGENT_CONTEXT
    name = served_name(choice.name)
    values = {"url": url, "model": name, "embedder": EMBEDDER, "context": context, "reply": context // 4}
    terminal.note(clients[found]["where"])
    template = jinja2.Template(clients[found]["settings"], undefined=jinja2.StrictUndefined)
    terminal.result(template.render(values, keyed=bool(settings.api_key.get_secret_value())))
    return 0
