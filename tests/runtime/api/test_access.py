"""Who may call, and what is written down."""

import json
import socket
import ssl
import subprocess

import httpx
import pytest

from tests.runtime.api.served import Served

KEY = "open-sesame"


@pytest.mark.parametrize("headers", [{"Host": "rebound.example"}, {"Origin": "https://a.example"}, {"Origin": "null"}])
def test_a_web_page_is_refused(served, headers):
    response = served.http.get("/v1/models", headers=headers)
    assert response.status_code == 403
    assert "--allow-" in response.json()["error"]["message"]


def test_a_key_a_proxy_and_a_page_of_the_user_s(inhouse):
    page = "https://chat.example"
    served = Served(inhouse, "--allow-host", "box.example", "--allow-origin", page, api_key=KEY, replies=["Hi."])
    wrong = [{}, {"Authorization": "Bearer open"}, {"X-Api-Key": "é".encode()}]
    right = [{"Authorization": f"Bearer {KEY}"}, {"X-Api-Key": KEY, "Host": "box.example:443", "Origin": page}]
    assert [served.http.get("/metrics", headers=h).status_code for h in wrong + right] == [401] * 3 + [200] * 2
    assert served.http.get("/health").json() == {"status": "ok"}
    preflight = served.http.options("/v1/models", headers={"Origin": page, "Access-Control-Request-Method": "GET"})
    assert preflight.headers["Access-Control-Allow-Origin"] == page
    served.http.headers.update(right[0])
    assert served.chat(messages=[{"role": "user", "content": "A secret"}]).is_success
    run = served.stop()
    written = [run.out, run.err, *(file.read_text() for file in inhouse.home.rglob("*") if file.is_file())]
    assert run.status == 130 and run.err.endswith("The server has stopped.\n")
    assert "POST /v1/chat/completions 200" in run.err
    assert not [text for text in written if KEY in text or "secret" in text]


def test_tls_and_a_private_log_of_prompts(inhouse):
    cert, key, log = (str(inhouse.user / name) for name in ("my cert.pem", "key.pem", "prompts.jsonl"))
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    served = Served(inhouse, "--tls-cert", cert, "--tls-key", key, "--log-prompts", log, replies=["Hi."])
    served.http = httpx.Client(base_url=served.url, verify=ssl.create_default_context(cafile=cert))
    assert served.url.startswith("https:")
    assert served.chat().is_success
    entry = json.loads((inhouse.user / "prompts.jsonl").read_text())
    assert (entry["request"]["messages"][0]["text"], entry["reply"]["message"]["text"]) == ("Hello.", "Hi.")
    assert (inhouse.user / "prompts.jsonl").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--host", "0.0.0.0"], "INHOUSE_API_KEY"), (["--tls-cert", "absent"], "--tls-key"), (["--think", "x"], "medium")],
)
def test_wrong_usage(inhouse, flags, said):
    run = inhouse("serve", "--port", "0", *flags)
    assert (run.status, said in run.err) == (2, True)


def test_a_busy_port(inhouse):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = inhouse("serve", "--port", str(taken.getsockname()[1]))
    assert (run.status, "already in use" in run.err) == (3, True)
