import contextlib
import re
import shutil
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.models import loopback
from tests.models.mock_hub import MockHub
from tests.runtime.api.served import Served
from tests.scripted import PATIENCE, Inhouse

RULES = '[[rule]]\ncommand = "touch"\ndecision = "ask"\nreason = "It makes files."\n'


class Console(Served):
    """With no key set, so that it makes one. Its hub is a mock."""

    def __init__(self, inhouse, hub, *flags, **settings):
        self.project, self.hub = inhouse.project.resolve(), hub
        super().__init__(inhouse, "--folder", str(self.project), *flags, **settings)
        invitation = next(line for line in self.process.stderr if b"The console is at" in line)
        self.link_file = Path(re.search(r"is in (\S+)", invitation.decode())[1])
        self.link = self.link_file.read_text().strip()
        self.key = self.link.partition("#key=")[2]
        headers = {"X-Api-Key": self.key}
        self.api = httpx.Client(base_url=f"{self.url}/console/api", headers=headers, timeout=PATIENCE, trust_env=False)


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    with (
        contextlib.closing(Inhouse(tmp_path_factory.mktemp("console"))) as inhouse,
        loopback.serving(hub := MockHub()) as address,
    ):
        (inhouse.home / "permissions.toml").write_text(RULES)
        inhouse.environment["HF_ENDPOINT"] = address
        console = Console(inhouse, hub, "--context", "16384")
        yield console
        console.api.close()
        assert console.key not in console.stop().err


@pytest.fixture
def console(shared):
    shared.script()
    here = {"folder": str(shared.inhouse.project)}
    for note in shared.api.get("/memory", params=here).json()["notes"]:  # Earlier tests have left notes.
        shared.api.post("/memory/forget", json=here | {"id": note["id"], "scope": note["scope"]})
    yield shared
    assert not [request["refusal"] for request in shared.requests if request["refusal"]]


@pytest.fixture
def own_console(inhouse):
    """A server for one test, with no embedder, and with a second folder that has the name of the first."""
    twin = inhouse.project.parent / "fork" / inhouse.project.name
    twin.mkdir(parents=True)
    with loopback.serving(hub := MockHub()) as address:
        inhouse.environment["HF_ENDPOINT"] = address
        console = Console(inhouse, hub, "--folder", str(twin), embedder=None)
        yield console
        console.api.close()
        console.http.close()


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not on the PATH. make test installs it."
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-proxy-server", "--disable-gpu"])


@pytest.fixture
def tabs(browser, console):
    """Fails its test if a page asks another origin for anything, breaks its policy, or throws."""
    context, asked, faults = browser.new_context(reduced_motion="reduce"), [], []
    context.set_default_timeout(PATIENCE * 1000)
    context.on("request", lambda request: asked.append(request.url))
    context.on("weberror", lambda error: faults.append(error.error.stack))
    context.on("console", lambda message: faults.extend(re.findall(".*(?:Security Policy|Trusted).*", message.text)))
    yield context
    context.close()
    assert asked and not [url for url in asked if not url.startswith(f"{console.url}/")]
    assert not faults


@pytest.fixture
def page(tabs, console):
    """Opened by the link that the server gives."""
    page = tabs.new_page()
    page.goto(console.link)
    expect(page.get_by_label("Task", exact=True)).to_be_focused()
    return page
