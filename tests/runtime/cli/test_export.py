import json
import threading
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from inhouse.agent import events, log
from inhouse.agent.tools.image_store import ImageStore
from inhouse.hardware.errors import Problem
from inhouse.runtime.cli.commands.export import export
from inhouse.runtime.traces.page import page
from inhouse.runtime.traces.spans import spans_of
from inhouse.serving.chat import Call, Message, Usage
from tests.scripted import call

MARKUP = "<img src=x onerror=alert(1)>"
RELEASED_LOG = Path(__file__).parents[2] / "released/stored/home/sessions/20270102-150226-6a6c.jsonl"


def tags_in(html):
    found, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.update([tag, *dict(attributes)])
    parser.feed(html)
    return found


def test_a_run_as_spans_and_as_a_page(inhouse):
    replies = [call("write", path=MARKUP, content=MARKUP), f"Wrote {MARKUP}"]
    run = inhouse("run", f"Write {MARKUP}", "--check", "ls *img*", replies=replies)
    text = inhouse("export", "--otlp", "-", "--html", str(html := inhouse.user / "a run.html")).out
    root, *steps = json.loads(text)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert [span["name"].split()[0] for span in steps] == ["check", "chat", "execute_tool", "chat", "check"]
    assert {(span["traceId"], span["parentSpanId"]) for span in steps} == {(root["traceId"], root["spanId"])}
    times = [int(span[f"{side}TimeUnixNano"]) for span in steps for side in ("start", "end")]
    assert times == sorted(times) and int(root["startTimeUnixNano"]) <= times[0] < times[-1]
    assert {"key": "gen_ai.usage.output_tokens", "value": {"intValue": str(run.end.usage.generated)}} in root[
        "attributes"
    ]
    assert "onerror" not in text
    assert "The check passed" in html.read_text() and "&lt;img src=x" in html.read_text()
    assert not tags_in(html.read_text()) & {"img", "script", "link", "src", "href", "onerror"}


def test_a_sub_agent_is_nested_in_its_call_and_a_killed_run_says_so(tmp_path):
    task, usage = Call("task", {"prompt": "Look"}), Usage()
    inner = (
        events.Instructed(("a/AGENTS.md",), at=3),
        events.AttemptStarted(1, 1, (Message("user", "Look"),), at=3),
        events.Replied(Message("assistant"), usage, at=4),
    )
    recorded = [
        events.RunStarted("s", "2026-01-01T00:00:00+00:00", "/w", "Go", None, "m", True, at=1),
        events.Replied(Message("assistant", calls=(task,)), usage, at=2),
        *(events.Nested(task.id, "explorer", event, at=event.at) for event in inner),
        events.ToolFinished(task, "Seen.", at=5),
    ]
    root = spans_of(recorded)
    (agent,) = root.children[1].children
    assert (root.error, agent.name, agent.start, agent.end) == ("killed", "invoke_agent explorer", 3, 4)
    assert "Not finished" in page(recorded, ImageStore(tmp_path))
    assert spans_of(recorded[:-1]).children[1] == agent
    stopped = events.Finished("interrupted", "", "", "unchecked", (), 1, usage, 5, at=6)
    resumed = [*recorded, stopped, events.Resumed(recorded[0].time, at=7)]
    assert spans_of(resumed).error == "killed" and "Not finished" in page(resumed, ImageStore(tmp_path))


@pytest.fixture
def collector(in_process):
    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.got.append((self.path, ExportTraceServiceRequest.FromString(body)))
            self.send_response(200 if self.headers["Authorization"] == "Bearer k" else 401)
            self.end_headers()

    in_process.paths.sessions.mkdir()
    (in_process.paths.sessions / RELEASED_LOG.name).write_bytes(RELEASED_LOG.read_bytes())
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.got = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_released_log_goes_to_a_collector(collector, monkeypatch):
    address = f"http://127.0.0.1:{collector.server_port}"
    with pytest.raises(Problem, match="401"):
        export("6a6c", None, address, content=False)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20k")
    export("6a6c", None, address, content=True)
    (_, bare), (path, full) = collector.got
    root, task = full.resource_spans[0].scope_spans[0].spans[0], next(log.read(RELEASED_LOG)).task
    assert path == "/v1/traces" and len(root.trace_id) == 16 and root.start_time_unix_nano > 17 * 10**17
    assert task in str(full) and task not in str(bare)


@pytest.mark.parametrize(("place", "cause"), [("localhost:4318", "http://localhost:4318"), (".", "is a folder")])
def test_a_place_that_is_no_file_is_explained(collector, place, cause):
    with pytest.raises(Problem, match=cause):
        export("6a6c", None, place, content=False)
