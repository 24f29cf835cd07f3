"""inhouse run --endpoint, against a stand-in for an OpenAI-compatible server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from inhouse.agent.events import Discarded, ToolFinished

KEY = "key-of-the-test"


class Chat(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer("application/json", json.dumps({"data": [{"id": "their-model"}]}))

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        events = [{"choices": [{"delta": delta}]} for delta in self.server.replies.pop(0)]
        events.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
        self.answer("text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events))

    def answer(self, kind, text):
        given = self.headers["Authorization"]
        self.send_response_only(200 if given == f"Bearer {KEY}" else 401)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write((text if given == f"Bearer {KEY}" else f"Wrong key: {given}").encode())


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Chat) as server:
        server.url, server.requests, server.replies = f"http://127.0.0.1:{server.server_port}/v1", [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def calls(*named):
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in named]
    return [{"tool_calls": [{"index": n, "id": f"id{n}", "function": call}]} for n, call in enumerate(functions)]


def test_the_same_agent_works_through_an_endpoint_and_keeps_its_key_secret(inhouse, server):
    server.replies += [
        calls(("write", {"path": "invalid"})),
        calls(("write", {"path": "made", "content": "a"}), ("bash", {"command": "cat made; env"})),
        [{"content": "All "}, {"content": "done."}],
    ]
    arguments = ("run", "Make it.", "--endpoint", server.url, "--check", "test -e made")
    run = inhouse(*arguments, endpoint_key=KEY, model=None, llama_server=None)
    assert (run.status, run.end.answer, [change.path for change in run.end.changes]) == (0, "All done.", ["made"])
    assert "unconstrained" in run.err
    assert "'content' is a required" in run.of(Discarded)[0].reason
    last = server.requests[-1]
    assert last["model"] == "their-model"
    assert [tool["function"]["name"] for tool in last["tools"]][:5] == ["read", "search", "glob", "edit", "write"]
    results = [(message["tool_call_id"], message["content"]) for message in last["messages"][-2:]]
    assert results == [(f"id{n}", result.output) for n, result in enumerate(run.of(ToolFinished))]
    assert KEY not in run.out + run.err + inhouse.logs[0].read_text()


def test_a_wrong_key_is_explained_and_not_shown(inhouse, server):
    run = inhouse("run", "Go.", "--endpoint", server.url, endpoint_key="mistyped", model=None)
    assert run.status == 3
    assert "INHOUSE_ENDPOINT_KEY" in run.err
    assert "mistyped" not in run.out + run.err
