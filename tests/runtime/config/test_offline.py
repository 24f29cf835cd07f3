"""The offline setting. A look-up or a connection that got past it would fail here before it is made."""

import asyncio
import os
import re
import socket
from pathlib import Path

import httpx2
import pytest
from typer.testing import CliRunner

from inhouse.hardware.errors import UsageProblem
from inhouse.models import offline
from inhouse.runtime.cli.arguments import app
from inhouse.runtime.config import settings
from inhouse.runtime.config.rules import workspace_here
from tests.models import loopback

TOP = Path(__file__).parents[3]
WAYS_OUT = re.compile(
    r"\*PIP\b|\bhttpx2?\.(Async)?(Client|get|post|stream)\(|import huggingface_hub|urllib\.request|http\.client"
    r"|create_connection\(|asyncio\.open_connection|streamable_http_client\(|sse_client\("
)
LOCAL = {
    "serving/engines/process.py": "An engine's Unix socket.",
    "agent/sandbox/tiers/ports.py": "A granted port on the loopback.",
}


@pytest.fixture
def locked(in_process, tmp_path, monkeypatch):
    """An organisation's lock, and a user who would rather be online."""
    (file := tmp_path / "locked.toml").write_text("offline = true")
    monkeypatch.setattr(settings, "LOCKED", file)
    for name, value in {"INHOUSE_OFFLINE": "false", "INHOUSE_OFFLINE_ALLOW": "a.invalid", "PIP_NO_INDEX": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(in_process.project)
    return file


@pytest.fixture
def unplugged():
    """Fail the test if it opens a connection."""

    def attempted(*arguments, **_):
        pytest.fail(f"An attempt to reach {arguments}")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", attempted)
        for name in ("connect", "connect_ex"):
            patch.setattr(socket.socket, name, attempted)
        yield


def test_every_module_with_a_way_out_asks_the_gate():
    """To add one, call offline.before_download or before_contact first, or use offline.http_client."""
    layers = ("runtime", "agent", "serving", "models", "hardware")
    texts = {str(file.relative_to(TOP)): file.read_text() for layer in layers for file in (TOP / layer).rglob("*.py")}
    gate = re.compile(r"\b(before_download|before_contact|offline\.http_client)\(")
    assert {name for name, text in texts.items() if WAYS_OUT.search(text) and not gate.search(text)} == LOCAL.keys()


@pytest.mark.parametrize(
    "line",
    [
        "pull smollm2-135m",
        "pull all-minilm-l6-v2",
        "pull owner/name",
        "plan owner/name",
        "models show owner/name",
        "engines install",
        "bundle create b",
        "engines install transformers",
        "run task --model smollm2-135m",
        "run task --endpoint http://a.invalid/v1",
        "cluster worker 192.0.2.1 --model smollm2-135m",
    ],
)
@pytest.mark.settings(daemon=False)  # Its socket would count as an attempt.
def test_each_command_refuses_at_once_and_points_to_the_bundle(locked, unplugged, line):
    with pytest.raises(offline.Refused, match=f"(?s)offline in {re.escape(str(locked))}.*inhouse bundle create"):
        CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_the_sandbox_gets_no_network_whatever_is_granted(locked, in_process):
    (in_process.home / "permissions.toml").write_text("[sandbox]\nnetwork = true")
    assert not workspace_here(in_process.paths).policy.sandbox.network


def test_a_flag_cannot_contradict_a_lock(locked, in_process):
    locked.write_text("port = 1")
    with pytest.raises(UsageProblem, match="port is locked"):
        settings.load(in_process.paths.settings, port=2)


def test_a_host_is_judged_as_it_is_written():
    offline.impose(offline.Policy("a test", ["Box.lan", "10.20.0.0/16"]))
    assert all(map(offline.is_inside, ["localhost", "127.1", "::1", "::ffff:127.0.0.1", "box.lan.", "10.20.3.4"]))
    assert not any(map(offline.is_inside, ["localhost.invalid", "127.0.0.1.invalid", "a.box.lan", "10.21.0.1", ""]))


async def fetched(url):
    async with offline.http_client(url, "a server", follow_redirects=True) as client:
        return (await client.get(url)).text


def test_a_redirect_has_to_pass_the_gate_too(monkeypatch):
    with loopback.serving(lambda exchange: exchange.send(302, headers={"Location": "http://a.invalid/"})) as url:
        monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **_: pytest.fail(f"A look-up of {arguments}"))
        offline.impose(offline.Policy("a test"))
        with pytest.raises(offline.Refused, match=r"a\.invalid"):
            asyncio.run(fetched(url))


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
def test_no_proxy_sees_local_traffic(monkeypatch, variable):
    with (
        loopback.serving(lambda exchange: exchange.send(200, b"server")) as url,
        loopback.serving(lambda exchange: exchange.send(200, b"proxy")) as proxy,
    ):
        monkeypatch.setattr(os, "environ", {variable: proxy, "NO_PROXY": "mine.invalid"})
        assert (httpx2.get(url).text, asyncio.run(fetched(url))) == ("proxy", "server")
        offline.keep_from_proxy()
        assert httpx2.get(url).text == "server" and "mine.invalid" in os.environ["no_proxy"]
