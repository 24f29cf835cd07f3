"""Mirrors and granted hosts. Every name that ends in .test leads to a mock of the test's own on the loopback."""

import asyncio
import base64
import contextlib
import json
import socket
import tomllib
from dataclasses import replace

import httpx2
import pytest
from pydantic import SecretStr, ValidationError

from inhouse.agent.permissions.hints import sandbox_hint
from inhouse.agent.rules.network import Address, Mirrors
from inhouse.agent.rules.rule import SandboxSettings
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.caches import OFFLINE
from inhouse.agent.sandbox.proxy.access import Access
from inhouse.hardware.errors import UsageProblem
from inhouse.models import offline
from tests.models import loopback
from tests.scripted import PATIENCE

LOGIN = "ana:hush-4-Words"
HEADER = "Basic " + base64.b64encode(LOGIN.encode()).decode()
on_bubblewrap = pytest.mark.parametrize("tier", ["bubblewrap"])


@pytest.fixture
def server(monkeypatch):
    """The port of a mock, and each request that it has had."""
    seen = []

    def answer(exchange):
        body = exchange.rfile.read(int(exchange.headers.get("Content-Length", 0)))
        seen.append((exchange.command, exchange.path, exchange.headers["Authorization"], body))
        if exchange.path.endswith("moved"):
            exchange.send(302, headers={"Location": f"http://files.test:{port}/blob"})
        elif exchange.path.endswith("cut"):
            exchange.send(200, b"half", {"Content-Length": 8})
        else:
            exchange.send(401 if exchange.path.endswith("locked") else 200, b"content", {"Set-Cookie": "session=hush"})

    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **keys: resolve("127.0.0.1", *rest, **keys))
    with loopback.serving(answer) as url:
        port = Address.of(url).port
        yield port, seen


@pytest.fixture
def mirrored(fenced, environment, variables):
    """Makes a sandbox with those mirrors. Its `curl` returns what curl prints."""
    with contextlib.ExitStack() as stack:

        def mirrored(mirrors, **keys):
            workspace = fenced(**keys).workspace
            logins = dict.fromkeys(("mirror.test", "git.test"), SecretStr(LOGIN))
            rules = replace(workspace.policy, mirrors=Mirrors(**mirrors), mirror_logins=logins)
            sandbox = Sandbox(replace(workspace, rules=rules), environment | variables)
            stack.callback(sandbox.close)
            sandbox.sh = lambda line, **how: asyncio.run(sandbox.run(["bash", "-c", line], PATIENCE, 20_000, **how))
            sandbox.curl = lambda words, **how: sandbox.sh(f"curl -sS {words}", **how).output
            return sandbox

        yield mirrored


def test_a_command_downloads_with_a_login_that_it_never_sees(mirrored, server):
    port, seen = server
    sandbox = mirrored({"pypi": f"http://mirror.test:{port}/pypi/simple"})
    shown = sandbox.sh("curl -sSi ${PIP_INDEX_URL}six/; env").output
    assert "content" in shown and "hush" not in shown and HEADER not in shown
    assert seen == [("GET", "/pypi/simple/six/", HEADER, b"")]


@on_bubblewrap
def test_a_login_is_masked_where_a_command_outside_prints_it(mirrored):
    assert mirrored({}).sh(f"echo {LOGIN}", outside=True).output.startswith("ana:[secret:")


@on_bubblewrap
def test_pip_is_told_to_trust_only_mirrors_on_plain_http(mirrored):
    sandbox = mirrored({"pypi": "http://mirror.test/simple", "more": ["https://git.test", "http://files.test:81"]})
    assert sandbox.sh("echo $PIP_TRUSTED_HOST").output == "mirror.test files.test:81\n"


def test_a_read_only_command_reaches_no_mirror(mirrored, server):
    port, seen = server
    sandbox = mirrored({"pypi": f"http://mirror.test:{port}/"})
    assert sandbox.curl("$PIP_INDEX_URL 2>&-; echo $? $UV_OFFLINE", read_only=True) == "7 1\n" and not seen


@on_bubblewrap
def test_nothing_can_be_uploaded_and_no_other_host_is_reached(mirrored, server):
    port, seen = server
    url = f"http://mirror.test:{port}/npm/x"
    sandbox = mirrored({"npm": f"http://mirror.test:{port}/npm"})
    for options in ("-d x", "-X PUT", "-X DELETE", "-X GET -d x", "--proxytunnel -d x"):
        assert "may only download" in sandbox.curl(f"{options} {url}")
    for other in (f"other.test:{port}", "mirror.test:1"):
        assert f"may not reach {other}" in sandbox.curl(f"http://{other}/")
        assert "403" in sandbox.curl(f"https://{other}/")
    assert not seen


@on_bubblewrap
def test_a_redirect_is_judged_anew_and_takes_no_login_along(mirrored, server):
    port, seen = server
    url = f"http://mirror.test:{port}/"
    assert "may not reach files.test" in mirrored({"go": url}).curl(f"-L {url}moved")
    assert mirrored({"go": url, "more": f"http://files.test:{port}"}).curl(f"-L {url}moved") == "content"
    assert [(path, login) for _, path, login, _ in seen] == [("/moved", HEADER), ("/moved", HEADER), ("/blob", None)]


@on_bubblewrap
def test_the_model_learns_why_a_download_failed(mirrored, server):
    url = f"http://mirror.test:{server[0]}/"
    sandbox = mirrored({"go": url})
    assert sandbox.sh(f"curl -s {url}cut").status == 18
    assert sandbox.sh(f"curl -sf {url}locked").status == 22
    assert "refuses the login" in sandbox_hint(sandbox, "pip install x", "", failed=True, can_go_outside=False)


@on_bubblewrap
def test_another_user_of_the_machine_cannot_use_the_proxy(mirrored, server):
    port, seen = server
    sandbox = mirrored({"go": f"http://mirror.test:{port}/"})
    proxy = f"http://127.0.0.1:{sandbox.tier.view.proxy.ports[0]}"
    assert httpx2.get(f"http://mirror.test:{port}/", proxy=proxy).status_code == 407 and not seen


@on_bubblewrap
def test_a_granted_host_takes_anything_but_gets_no_login(mirrored, server):
    port, seen = server
    sandbox = mirrored({}, hosts=[f"git.test:{port}"])
    for options in ("", "--proxytunnel"):
        assert sandbox.curl(f"{options} -d x http://git.test:{port}/a?b") == "content"
    offline.impose(offline.Policy("a test"))
    assert "offline_allow" in sandbox.curl(f"http://git.test:{port}/")
    assert seen == [("POST", "/a?b", None, b"x")] * 2


@on_bubblewrap
def test_a_mirror_on_this_machine_is_reached_directly(mirrored, server):
    assert mirrored({"go": f"http://127.0.0.1:{server[0]}"}).curl("$GOPROXY") == "content"


@on_bubblewrap
def test_only_managers_with_nowhere_to_go_are_kept_offline(mirrored, root, environment):
    def kept(sandbox):
        return {name for name, value in OFFLINE.items() if sandbox.tier.view.environment.get(name) == value}

    named = mirrored({"pypi": "https://mirror.test/simple", "cargo": "https://mirror.test/index"})
    assert kept(named) == {"npm_config_offline", "GOPROXY", "MAVEN_ARGS"}
    assert tomllib.loads(named.tier.view.mirrors[".cargo/config.toml"])["source"]["crates-io"]
    (root / ".npmrc").write_text("registry=http://localhost:4873/")
    environment["GOPROXY"] = "https://go.test,direct"
    assert kept(mirrored({}, ports=[5432])) == OFFLINE.keys()
    granted = mirrored({}, ports=[4873], hosts=["go.test:443"])
    assert kept(granted) == OFFLINE.keys() - {"npm_config_offline", "GOPROXY"}
    for port, value in {4873: "false", 1: "1"}.items():
        assert granted.sh(f": uv add --index-url=http://localhost:{port}/; echo $UV_OFFLINE").output == f"{value}\n"


@on_bubblewrap
def test_a_wrong_authority_is_named(mirrored, tmp_path):
    (file := tmp_path / "ca.crt").write_text("no certificate")
    with pytest.raises(UsageProblem, match=r"ca\.crt cannot be used"):
        mirrored({"go": "https://mirror.test", "ca": file})


@pytest.mark.parametrize(
    ("path", "is_sent"),
    {
        **dict.fromkeys(("/r/pypi/simple/six/", "/r/pypi/packages/a%2Bb.whl", "/r/npm/@a%2fb", "/r/npm/auth"), True),
        **dict.fromkeys(
            ("/api/key", "/r/pypi-other/", "/r/pypi/../../api", "/r/pypi/%2e%2e/x", "/r/pypi/..;/x"), False
        ),
        **dict.fromkeys(("/r/pypi/%252e%252e/x", "/r/npm/auth/a", "/r/npm//auth/a", "/r/npm/-/npm/v1/tokens"), False),
        "/r/npm/auth/-/auth-1.tgz": True,
    }.items(),
)
def test_the_login_is_sent_only_for_packages(path, is_sent):
    mirrors = Mirrors(pypi="https://m.test/r/pypi/simple", npm="https://m.test/r/npm")
    access = Access(mirrors, (("m.test", SecretStr("token")),))
    assert access.authorization(Address("m.test", 443), path) == (b"Bearer token" if is_sent else None)
    assert access.authorization(Address("m.test", 80), path) is None


@pytest.mark.parametrize("host", ["git.test", "https://git.test", "*.test:443", "localhost:80", "a.test:99999", ""])
def test_a_wrong_host_is_refused(host):
    with pytest.raises(ValidationError):
        SandboxSettings.model_validate_json(json.dumps({"hosts": [host]}))
