"""Servers over HTTP: the package's own, on this process's loopback, behind a small authorization server."""

import json
import socket
import threading
from urllib.parse import parse_qs

import httpx2
import pytest
import uvicorn
from mcp.server import MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse

from inhouse.models import offline
from inhouse.runtime.cli.commands import mcp
from tests.runtime.mcp_client.plugging import plugged
from tests.scripted import PATIENCE, wait_until

TOKEN = "the-access-t0ken"


def guarded(inner, base):
    async def respond(request):
        query = request.query_params
        match request.url.path.split("/")[1:3]:
            case [".well-known", "oauth-protected-resource"]:
                return JSONResponse({"resource": f"{base}/mcp", "authorization_servers": [base]})
            case [".well-known", "oauth-authorization-server"]:
                ends = {f"{name}_endpoint": f"{base}/{name}" for name in ("authorization", "token", "registration")}
                can = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
                return JSONResponse({"issuer": base, **ends, **can})
            case ["registration"]:
                return JSONResponse({**await request.json(), "client_id": "one"}, 201)
            case ["authorization"]:
                return RedirectResponse(f"{query['redirect_uri']}?code=granted&state={query['state']}")
            case ["token"] if parse_qs((await request.body()).decode())["code"] == ["granted"]:
                return JSONResponse({"access_token": TOKEN, "token_type": "Bearer"})
            case ["flood"]:
                return StreamingResponse([b" " * 2**20] * 40, media_type="application/json")
            case ["page"]:
                return Response("<html>", media_type="text/html")
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
        return inner

    async def app(scope, receive, send):
        await (await respond(Request(scope, receive)) if scope["type"] == "http" else inner)(scope, receive, send)

    return app


@pytest.fixture(scope="module")
def base():
    remote = MCPServer("remote", log_level="CRITICAL")
    remote.tool("look", annotations={"readOnlyHint": True})(lambda: f"The key is {TOKEN}")
    remote.tool("send")(lambda: "sent")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        base = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(guarded(remote.streamable_http_app(), base), log_config=None))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        yield base
        server.should_exit = True
        thread.join()


def test_headers_are_sent_and_a_change_out_there_needs_leave(in_process, base, monkeypatch):
    monkeypatch.setenv("KEPT", TOKEN)
    entry = {"type": "http", "url": f"{base}/mcp", "headers": {"Authorization": "Bearer ${KEPT}"}, "timeout": PATIENCE}
    with plugged(in_process, yes=True, far=entry) as plugs:
        assert plugs("far__look").startswith("The key is [secret:")
        assert plugs("far__send").startswith("Error: Not run, since it needs the user's permission")


def test_a_run_never_signs_in_but_uses_what_add_has_stored(in_process, base, monkeypatch, capsys):
    def ready():
        with plugged(in_process, far={"url": f"{base}/mcp"}) as plugs:
            return "far__look" in plugs.tools, [warning.splitlines()[-1] for warning in plugs.warnings]

    monkeypatch.chdir(in_process.project)
    monkeypatch.setattr("webbrowser.open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False))
    assert ready() == (False, ["Run: inhouse mcp add far"])
    monkeypatch.setenv("ROUTE", "mcp")
    mcp.add("far", mcp.entry_of([base + "/${ROUTE}"], (), (), {}), project=False)
    assert ready() == (True, [])
    assert json.loads((in_process.home / "mcp.json").read_text())["mcpServers"]["far"]["type"] == "http"
    mcp.remove("far")
    assert not ready()[0]


def test_each_bad_address_is_one_warning(in_process, base):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        bad = {
            "flood": (f"{base}/flood", "32 MiB"),
            "page": (f"{base}/page", "text/html"),
            "key": (f"{base}/mcp", "401"),
            "down": (f"http://127.0.0.1:{unheard.getsockname()[1]}", "connection attempts failed"),
            "form": ("ftp://127.0.0.1", "must begin with http"),
        }
        entries = {name: {"url": url, "headers": {"Authorization": "no"}} for name, (url, _) in bad.items()}
        with plugged(in_process, **entries) as plugs:
            warnings = {warning.split()[3]: warning for warning in plugs.warnings}
    assert {name: warnings[name] for name, (_, said) in bad.items() if said not in warnings[name]} == {}


def test_an_address_passes_the_offline_gate(in_process, base, monkeypatch):
    offline.impose(offline.Policy("a test"))
    monkeypatch.setattr(offline, "is_inside", lambda host: False)
    with plugged(in_process, far={"url": f"{base}/mcp"}) as plugs:
        assert "will not contact an MCP server" in plugs.warnings[0]
