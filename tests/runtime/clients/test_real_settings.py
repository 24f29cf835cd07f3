"""Real agents of a user who has set them up for a vendor's cloud. Run: make test-clients"""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.runtime.clients.real_clients import set_up

pytestmark = pytest.mark.clients
SECRET = "sk-vendor-secret"
CLOUD = "http://127.0.0.1:9/v1"
"""Nothing is at this address in the client's own network."""
KEYS = dict.fromkeys(("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "OPENAI_ORGANIZATION"), SECRET)
VARIABLES = KEYS | {
    **dict.fromkeys(("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE"), CLOUD),
    **dict.fromkeys(("ANTHROPIC_MODEL", "OPENAI_MODEL", "AIDER_MODEL"), "cloud"),
    "ANTHROPIC_CUSTOM_HEADERS": f"X-Gateway: {SECRET}",
    "CLAUDE_CODE_USE_BEDROCK": "1",
    "CLAUDE_CODE_OAUTH_TOKEN": SECRET,
    "CODEX_API_KEY": SECRET,
}
DOTENV = "".join(f"{name}={value!r}\n" for name, value in VARIABLES.items())
LOGIN = {"accessToken": SECRET, "refreshToken": SECRET, "expiresAt": 2**42, "scopes": ["user:inference"]}
CLAUDE_STATE = ".claude.json"
"""Claude Code writes to this at every start."""
OPENCODE_CLOUD = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": CLOUD}, "models": {"cloud": {}}}
USERS = {
    ("claude-code", "--print"): {
        ".claude/settings.json": json.dumps({"env": VARIABLES, "model": "cloud", "apiKeyHelper": f"echo {SECRET}"}),
        ".claude/.credentials.json": json.dumps({"claudeAiOauth": LOGIN}),
        CLAUDE_STATE: json.dumps({"primaryApiKey": SECRET}),
    },
    ("codex", "exec", "-c", "hide_agent_reasoning=true"): {
        ".codex/config.toml": f'model = "cloud"\nmodel_provider = "cloud"\n'
        f'[model_providers.cloud]\nname = "cloud"\nbase_url = "{CLOUD}"\n',
        ".codex/auth.json": json.dumps({"OPENAI_API_KEY": SECRET}),
    },
    ("opencode", "run"): {
        ".config/opencode/opencode.json": json.dumps(
            {
                "$schema": "https://opencode.ai/config.json",  # OpenCode adds this to a file that lacks it.
                "model": "cloud/cloud",
                "agent": {"build": {"model": "cloud/cloud"}},
                "enabled_providers": ["cloud"],
                "provider": {"cloud": OPENCODE_CLOUD},
            }
        ),
        ".local/share/opencode/auth.json": json.dumps({"cloud": {"type": "api", "key": SECRET}}),
    },
    ("qwen-code",): {
        ".qwen/settings.json": json.dumps(
            {
                "$version": 4,
                "model": {"name": "cloud", "baseUrl": CLOUD},
                "security": {"auth": {"selectedType": "anthropic", "apiKey": SECRET, "baseUrl": CLOUD}},
                "modelProviders": {"anthropic": [{"id": "cloud", "baseUrl": CLOUD, "envKey": "ANTHROPIC_API_KEY"}]},
            }
        ),
        ".qwen/.env": DOTENV,
    },
    ("aider", "--yes-always", "--message"): {
        ".aider.conf.yml": f"model: cloud\nopenai-api-key: {SECRET}\nopenai-api-base: {CLOUD}\n",
        ".env": DOTENV,
    },
}


class Recorder(BaseHTTPRequestHandler):
    """Stands in for the server. It lists one model, and refuses every prompt."""

    def do_GET(self):
        self.answer(200, {"data": [{"id": "local", "max_model_len": 131_072}], "models": []})

    def do_POST(self):
        self.server.prompts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.answer(400, {"type": "error", "error": {"type": "invalid_request_error", "message": "Recorded."}})

    def answer(self, status, body):
        self.server.headers += [(self.command, name.lower(), value) for name, value in self.headers.items()]
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def recorder():
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server, contextlib.ExitStack() as stack:
        server.prompts, server.headers = [], []
        threading.Thread(target=server.serve_forever).start()
        stack.callback(server.shutdown)
        yield server


@pytest.mark.parametrize("key", [None, "open-sesame"])
@pytest.mark.parametrize("user", USERS, ids=lambda user: user[0])
def test_the_prompt_goes_to_our_server_without_the_vendor_s_key(inhouse, recorder, user, key):
    client, *arguments = user
    set_up(inhouse, USERS[user], VARIABLES)
    launch = "launch", client, "--port", str(recorder.server_port), "--no-network"
    run = inhouse(*launch, "--", *arguments, "Hello.", api_key=key, model=None)
    assert {prompt["model"] for prompt in recorder.prompts} == {"local"}, run.out + run.err
    assert ("POST", "authorization", f"Bearer {key or 'none'}") in recorder.headers
    assert [header for header in recorder.headers if SECRET in header[2]] == []
    changed = {name for name, text in USERS[user].items() if (inhouse.user / name).read_text() != text}
    assert changed <= {CLAUDE_STATE}
