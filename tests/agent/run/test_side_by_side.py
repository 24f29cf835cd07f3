"""--attempts with spare slots, against an endpoint that follows one script for each attempt."""

import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from inhouse.agent.events import Answered, Asked, AttemptStarted, Change, Finished, Nested, Noticed, Replied, flat
from inhouse.agent.permissions.effects import RUNS_SHELL, Effects
from inhouse.agent.run import side_by_side
from inhouse.agent.run.worktree_attempt import stays_in_worktree
from inhouse.serving.chat import Call, Usage
from tests.agent.extensions.conftest import put, say  # noqa: F401
from tests.scripted import PATIENCE, wait_until
from tests.trees import commit_all

HANG = "hang"
CHECK = "grep -q right a"


class Chat(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer("application/json", json.dumps({"data": [{"id": "model"}]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        delta = self.server.reply_to(request)
        events = [{"choices": [{"delta": delta}]}, {"choices": [{"delta": {}, "finish_reason": "stop"}]}]
        if delta:
            self.answer("text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events))

    def answer(self, kind, text):
        self.send_response_only(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())


class Endpoint(ThreadingHTTPServer):
    """Each new conversation takes the next script: commands, each for one reply. After them the model says "Done."."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Chat)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.scripts = []
        self.numbers = iter(range(100))
        self.hanging = []
        self.released = threading.Event()

    def reply_to(self, request):
        if request.get("tool_choice") != "auto":  # It asks for a note, or a question aside.
            return {"content": "{}"}
        made = [call for message in request["messages"] for call in message.get("tool_calls", ())]
        number = int(made[0]["id"].partition("-")[0]) if made else next(self.numbers)
        command = next(iter(self.scripts[number][len(made) :]), None)
        if command == HANG:
            self.hanging.append(number)
            self.released.wait(PATIENCE)
            return None
        if command is None:
            return {"content": "Done."}
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        return {"tool_calls": [{"index": 0, "id": f"{number}-{len(made)}", "function": function}]}


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def project(in_process, put):  # noqa: F811
    put({"a": "old\n", ".gitignore": "local\n", "local": "ignored\n"})
    commit_all(in_process.project)
    yield in_process.project
    assert not list(in_process.paths.subagent_worktrees.glob("*"))
    assert not list(in_process.project.glob(".git/worktrees/*"))


@pytest.fixture
def attempt(say, endpoint, project, monkeypatch):  # noqa: F811
    monkeypatch.setattr(side_by_side, "GRACE_SECONDS", PATIENCE)

    def attempt(*scripts, task="Make it right.", **options):
        endpoint.scripts = scripts
        usual = {"endpoint": endpoint.url, "model": "model", "attempts": len(scripts), "slots": 3, "check": CHECK}
        return say(task, **usual | options)

    return attempt


def replies(events):
    return [event for event in flat(events) if isinstance(event, Replied)]


def test_the_smallest_verified_result_is_merged_as_one_step_that_undo_takes_back(attempt, project, in_process):
    run = attempt(
        ["echo wrong > a; touch lost"],
        ["echo right > a; seq 9 > long"],
        ["pwd", "echo right > a; cp local b"],
        check=f"touch litter.$$; {CHECK}; status=$?; [ $(pwd) != {project} ] || rm litter.*; exit $status",
    )
    assert (run.end.outcome, run.end.check, run.end.attempts) == ("done", "passed", 3)
    assert [change.path for change in run.end.changes] == ["a", "b"]
    assert (project / "b").read_text() == "ignored\n"
    assert run.outputs[0] == str(project)
    assert len(replies(run.events)) == len(run.inner(Replied))
    assert in_process("undo", "--step", "1").status == 0
    assert subprocess.check_output(["git", "status", "--short"], cwd=project) == b""


def test_a_slow_attempt_is_stopped_once_another_is_done(attempt, monkeypatch):
    monkeypatch.setattr(side_by_side, "GRACE_SECONDS", 0)
    run = attempt(["echo wrong > a", HANG], ["echo right > a"])
    assert run.end.outcome == "done"
    assert [end.outcome for end in run.inner(Finished)] == ["done", "interrupted"]


def test_attempts_beyond_the_slots_follow_from_the_files_as_they_were(attempt, project):
    run = attempt(["echo 1 > a; touch b"], ["echo 2 > a; touch b"], ["echo right >> a"], slots=2)
    assert (run.end.outcome, run.end.attempts) == ("done", 3)
    assert [bool(start.kept_from) for start in run.of(AttemptStarted)] == [True, False]
    assert (project / "a").read_text() == "old\nright\n" and not (project / "b").exists()


def test_an_endpoint_whose_slots_are_unknown_gets_one_attempt_at_a_time(attempt):
    run = attempt(["echo right > a"], ["echo never > a"], slots=None)
    assert run.end.attempts == 1 and not run.of(Nested) and "one after another" not in run.err


def test_attempts_that_would_share_a_granted_path_are_made_in_turn(attempt, in_process):
    (in_process.user / "out").mkdir()
    (in_process.home / "permissions.toml").write_text('[sandbox]\nwrite = ["~/out"]\n')
    run = attempt(["echo right > a"], ["echo never > a"])
    assert run.end.outcome == "done" and not run.of(Nested) and "one after another" in run.err


def test_the_user_is_asked_once_and_only_for_the_attempt_that_is_kept(attempt, in_process, project):
    async def agree(_):
        return Answered("yes")

    (in_process.home / "permissions.toml").write_text('[[rule]]\ncommand = "tee"\ndecision = "ask"\n')
    script = ["touch b", "echo right | tee -a a"]
    run = attempt(script, script, ask=agree)
    assert run.end.outcome == "done" and len(run.of(Asked)) == 1
    assert (project / "a").read_text() == "old\nright\n" and (project / "b").exists()


def test_the_budget_is_shared_and_the_kept_attempt_gets_what_is_left(attempt):
    script = [f"echo {number} >> b" for number in range(99)]
    run = attempt(script, script, max_steps=12)
    assert run.end.outcome == "limit" and len(replies(run.events)) == 12
    assert len(run.of(Replied)) > len(run.inner(Replied)) / 2


def test_a_conflict_with_the_user_keeps_their_text_and_is_told_to_the_model(attempt, project):
    def meanwhile(event):
        if isinstance(event, Nested) and isinstance(event.event, Finished):
            (project / "a").write_text("mine\n")

    run = attempt(["echo right > a"], ["echo right > a"], until=meanwhile)
    assert "the user changed a" in run.of(Noticed)[0].text
    assert run.end.outcome != "done" and (project / "a").read_text() == "mine\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_is_resumed_and_leaves_no_worktree(in_process, endpoint, project, stop):
    endpoint.scripts = [["echo half > a", HANG], ["true", HANG], ["echo right > a"], ["echo right > a"]]
    arguments = ("run", "Make it right.", "--endpoint", endpoint.url, "--check", CHECK, "--attempts", "2")
    process = in_process.start(*arguments, slots=2, model="model")
    wait_until(lambda: len(endpoint.hanging) == 2, process)
    process.send_signal(stop)
    stopped = in_process.finish(process)
    assert (project / "a").read_text() == ("half\n" if stop == signal.SIGINT else "old\n")
    assert ("Step 1 merged its changes." in stopped.err) == (stop == signal.SIGINT)
    assert "attempt 2 | Started in a worktree." in stopped.err
    endpoint.scripts[0][1] = "echo right > a"
    resumed = in_process("resume", slots=2, model="model")
    assert resumed.status == 0 and "sub-agent" not in resumed.err
    assert (project / "a").read_text() == "right\n"


def end(outcome, check, lines):
    changes = (Change("a", "modified", "+line\n" * lines),) if lines else ()
    return Finished(outcome, "", "", check, changes, 1, Usage(), 0)


def test_attempts_are_ranked_by_their_evidence_before_their_size():
    best_first = [
        (end("done", "passed", 1), False),
        (end("done", "passed", 9), False),
        (end("done", "passed", 0), False),
        (end("declined", "not_run", 0), True),
        (end("done", "unchecked", 1), False),
        (end("stuck", "passed", 1), False),
        (end("limit", "failed", 9), False),
        (end("limit", "failed", 1), False),
        (end("check_failed", "failed", 1), False),
    ]
    merits = [side_by_side.merit(each, needs_folder=needs_folder) for each, needs_folder in best_first]
    assert merits == sorted(set(merits), reverse=True)


@pytest.mark.parametrize(
    ("call", "effects", "stays"),
    [
        (Call("bash", {"command": "git diff; echo commit"}), RUNS_SHELL, True),
        (Call("bash", {"command": "make && /usr/bin/git -C . commit -am x"}), RUNS_SHELL, False),
        (Call("bash", {"command": "true", "outside": True}), RUNS_SHELL, False),
        (Call("tracker__read", {}), Effects(is_external=True, is_read_only=True), True),
        (Call("tracker__close", {}), Effects(is_external=True), False),
        (Call("remember", {}), Effects(), False),
    ],
)
def test_which_calls_an_attempt_makes_in_its_worktree(call, effects, stays):
    assert stays_in_worktree(call, effects) == stays
