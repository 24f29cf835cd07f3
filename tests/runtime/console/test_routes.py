"""What the console refuses, and how its runs end with the server."""

import json
import re

import pytest

from inhouse.agent import events, log
from inhouse.agent.secrets.masks import MASK
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.console import folders
from inhouse.runtime.console.routes import change_routes, memory_routes, model_routes, run_routes
from tests.models import loopback
from tests.models.mock_hub import REPOSITORY, MockHub
from tests.runtime.api.served import Served
from tests.runtime.console.conftest import Console
from tests.scripted import Scripted, call, wait_until


def state_when(console, name, condition):
    with console.api.stream("GET", f"/conversations/{name}/feed") as feed:
        frames = (json.loads(line) for line in feed.iter_lines() if line)
        return next(frame["live"] for frame in frames if frame["type"] == "state" and condition(frame["live"]))


def test_every_route_needs_the_key_on_the_loopback_and_the_api_does_not(console):
    modules = (run_routes, change_routes, memory_routes, model_routes)
    for route in (route for module in modules for route in module.router.routes):
        (method,), path = route.methods, re.sub("{.*}", "x", route.path)
        assert console.http.request(method, f"/console/api{path}").status_code == 401
    assert console.http.get("/console/page/%2e%2e/key.py").status_code == 404
    assert console.http.get("/v1/models").is_success
    assert "console" not in console.http.get("/openapi.json").text
    assert console.http.get("/v1/models", headers={"Origin": console.url}).status_code == 403
    for header in ({"Origin": "https://a.example"}, {"Host": "rebound.example"}):
        assert console.api.get("/overview", headers=header).status_code == 403
    policy = console.http.get("/").headers["Content-Security-Policy"]
    policy = policy.replace("img-src 'self' data:;", "")  # An image in a data URL contacts nobody.
    assert policy.startswith("default-src 'none'") and not re.search(r"unsafe|\*|:", policy)


def test_other_folders_are_out_of_reach(console):
    name, other = "20260101-120000-bbbb", console.project.with_name("project-2")
    other.mkdir()
    with log.appending(console.inhouse.paths.sessions / f"{name}.jsonl") as record:
        record(events.RunStarted(name, "2026-01-01T12:00:00+00:00", str(other), "Private", None, "m", True))
    for folder in (str(other), f"{console.project}/../project-2", ""):
        assert console.api.post("/conversations", json={"task": "Go", "folder": folder}).status_code == 403
        assert console.api.get("/memory", params={"folder": folder}).status_code == 403
    assert "Private" not in console.api.get("/overview").text
    for path in (f"/conversations/{name}/feed", f"/sessions/{name}/diff", f"/sessions/{name}/timeline"):
        assert console.api.get(path).status_code == 404
    for path in (
        f"/conversations/{name}",
        f"/sessions/{name}/undo",
        f"/conversations/{name}/fork",
        f"/conversations/{name}/rewind",
    ):
        assert console.api.post(path, json={"task": "Go", "words": "1"}).status_code == 404
    for route, status in (("pull", 400), ("load", 404)):
        assert console.api.post(f"/models/{route}", json={"model": str(console.inhouse.model)}).status_code == status


def test_an_answer_names_its_question_and_the_agent_cannot_read_the_key(console):
    console.script(call("bash", command=f"touch tried; cat {console.link_file}"), "Done.")
    saying = {"task": "Go", "folder": str(console.project)}
    name = console.api.post("/conversations", json=saying).json()["id"]
    question = state_when(console, name, lambda live: live["question"])["question"]["id"]
    assert console.api.post("/conversations", json=saying).status_code == 409
    answers = ({"question": each, "choice": "yes"} for each in ("old", question, question))
    statuses = [console.api.post(f"/conversations/{name}/answer", json=answer).status_code for answer in answers]
    assert statuses == [409, 200, 409]
    assert not state_when(console, name, lambda live: not live["busy"])["problem"]
    assert (console.project / "tried").exists() and console.key not in console.requests[-1]["prompt"]


def test_a_fork_keeps_typed_secrets_usable_and_out_of_its_diff(console):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3

    def take_turn(route, task, *replies):
        console.script(*replies)
        name = console.api.post(route, json={"task": task, "folder": str(console.project)}).json()["id"]
        assert not state_when(console, name, lambda live: not live["busy"])["problem"]
        return f"/conversations/{name}"

    first = take_turn("/conversations", f"Mind the token {secret}", "Minded.")
    rewound = console.api.post(f"{first}/rewind", json={"words": "1"}).json()
    mask = MASK.search(rewound["task"])[0]
    write = call("write", path="token.txt", content=mask)
    second = take_turn(f"/conversations/{rewound['fork']}", rewound["task"], write, "Written.")
    assert secret in (console.project / "token.txt").read_text()
    third = take_turn(f"/conversations/{console.api.post(f'{second}/fork').json()['fork']}", "And?", "Nothing.")
    patch = console.api.get(f"{third}/diff").json()["patch"]
    assert mask in patch and secret not in patch


def test_a_key_of_its_own_and_a_run_that_ends_with_the_server(inhouse):
    replies, keys = [Scripted("Well", "hang")], {"api_key": "for-clients", "console_key": "for-me"}
    served = Served(inhouse, replies=replies, folders=inhouse.project, **keys)
    saying = {"task": "Go", "folder": str(inhouse.project.resolve())}
    tried = [
        served.http.post("/console/api/conversations", json=saying, headers={"X-Api-Key": k}) for k in keys.values()
    ]
    assert [response.status_code for response in tried] == [401, 200]
    wait_until((inhouse.engine / "waiting").exists, served.process)
    steering = f"/console/api/conversations/{tried[1].json()['id']}"
    assert served.http.post(steering, json={"task": "More"}, headers={"X-Api-Key": "for-me"}).is_success
    run = served.stop()
    assert len(inhouse.logs) == 1  # What was queued has begun no turn.
    assert (run.status, run.end.outcome, len(inhouse.loads)) == (130, "interrupted", 1)
    assert f"A task in {saying['folder']} was interrupted" in run.err
    assert "for-me" not in run.out + run.err + inhouse.logs[0].read_text()


@pytest.mark.parametrize(("name", "said"), [("absent", "is not a folder"), ("/", "your home folder")])
def test_a_folder_that_cannot_be_listed(in_process, name, said):
    with pytest.raises(UsageProblem, match=said):
        folders.listed(Settings(folders=name), in_process.paths)


def test_the_key_of_the_api_does_not_open_the_console_whose_own_key_outlasts_a_restart(inhouse):
    keys = []
    for _ in range(2):
        served = Served(inhouse, api_key="for-clients")
        refused = served.http.get("/console/api/overview", headers={"X-Api-Key": "for-clients"})
        assert refused.status_code == 401 and "a key of its own" in refused.text
        keys.append((inhouse.paths.console / "link").read_text().strip().partition("#key=")[2])
        assert served.http.get("/console/api/overview", headers={"X-Api-Key": keys[0]}).is_success
        assert served.http.get("/v1/models", headers={"X-Api-Key": keys[0]}).status_code == 401
        assert keys[0] not in served.stop().err
    assert keys[0] == keys[1] and (inhouse.paths.console / "key").stat().st_mode & 0o077 == 0


def test_the_console_forgets_in_one_scope_and_supersedes_only_what_it_showed(console):
    here = {"folder": str(console.inhouse.project)}
    for scope in ("project", "user"):
        console.api.post("/memory", json=here | {"text": "The staging port is 80.", "scope": scope})
    (proposed := console.inhouse.home / "memory/user/proposed").mkdir(exist_ok=True)
    (proposed / "port.md").write_text("The staging port is 81.")
    listed = console.api.get("/memory", params=here).json()
    assert listed["proposals"][0]["supersedes"] == ["The staging port is 80."]
    console.api.post("/memory/forget", json=here | {"id": listed["notes"][0]["id"], "scope": "project"})
    console.api.post("/memory/approve", json=here | {"id": "port", "scope": "user", "supersedes": []})
    left = {(note["scope"], note["text"]) for note in console.api.get("/memory", params=here).json()["notes"]}
    assert left == {("user", "The staging port is 80."), ("user", "The staging port is 81.")}


def test_a_pull_obeys_the_server_s_offline_policy(inhouse):
    with loopback.serving(hub := MockHub()) as address:
        inhouse.environment["HF_ENDPOINT"] = address
        console = Console(inhouse, hub, offline="true")
        console.api.post("/models/pull", json={"model": REPOSITORY})
        wait_until(lambda: console.api.get("/models/activity").json()["download"]["state"] != "running")
        assert "inhouse is offline" in console.api.get("/models/activity").json()["download"]["text"]
        console.api.close()
        console.stop()
    assert not hub.requests
