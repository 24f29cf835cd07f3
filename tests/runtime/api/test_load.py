"""Many clients, clients that leave, and an engine that fails."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from tests.runtime.api.served import HELLO
from tests.scripted import Scripted, wait_until

ENDLESS = Scripted("Let me think", then="hang")


def metric(served, name):
    lines = served.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def streaming(served):
    return served.http.stream(
        "POST", "/v1/chat/completions", json={"model": served.model, "messages": HELLO, "stream": True}
    )


def test_text_streams_at_once_and_a_client_that_leaves_stops_the_engine(served):
    served.script(ENDLESS)
    (left := served.inhouse.engine / "left").unlink(missing_ok=True)
    with streaming(served) as response:
        lines = response.iter_lines()
        assert any('"content": "L"' in line for line in lines)
        assert not left.exists()
    wait_until(left.exists, served.process)
    wait_until(lambda: metric(served, "inhouse_requests_active") == 0)


def test_two_run_side_by_side_one_waits_and_the_next_is_told_to_come_back(served):
    served.script(ENDLESS, ENDLESS, "My turn.")
    refused = metric(served, 'inhouse_requests_total{route="/v1/chat/completions",status="429"}')
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as running:
        for _ in range(2):
            running.enter_context(streaming(served))
        waiting = pool.submit(served.chat)
        wait_until(lambda: metric(served, "inhouse_requests_active") == 3)
        response = served.chat()
        assert (response.status_code, response.headers["Retry-After"], len(served.requests)) == (429, "1", 2)
    assert waiting.result().json()["choices"][0]["message"]["content"] == "My turn."
    assert metric(served, 'inhouse_requests_total{route="/v1/chat/completions",status="429"}') == refused + 1


def test_an_engine_that_dies_is_reported_in_the_stream_and_the_next_request_starts_another(served):
    served.script(Scripted("Let me", then="die"))
    with streaming(served) as response:
        assert "stopped answering" in response.read().decode()
    served.script("Back again.")
    assert served.chat().json()["choices"][0]["message"]["content"] == "Back again."


def test_an_engine_that_ignores_grammars_is_caught_at_the_start(inhouse):
    run = inhouse("serve", "--port", "0", loading="deaf")
    assert (run.status, run.out, "ignores grammars" in run.err) == (3, "", True)
