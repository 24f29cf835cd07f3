import os
import re
import shutil

import pytest

from inhouse.agent.events import Answered, Nested, RunStarted, ToolFinished
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.sdk import Agent
from inhouse.runtime.session import trail
from inhouse.serving.chat import Call
from tests.agent.extensions.test_subagents import task
from tests.screens import Screen
from tests.scripted import call


@pytest.fixture
def audited(impose, syslog):
    impose({"settings.toml": f'trail = "{syslog.address}"'})
    return syslog


def test_a_run_leaves_its_calls_denials_and_approvals_and_none_of_their_text(say, put, audited, in_process):
    put({"notes.txt": "read-marker", ".env": "KEY=1"})
    answers = iter([Answered("yes", "yes-marker"), Answered("no", "no-marker")])

    async def ask(asked):
        return next(answers)

    forged = 'a\n<86>inhouse[1]: {"event": "forged"}\u2028'
    replies = [
        call("read", path="notes.txt"),
        call("write", path=forged, content="written-marker"),
        call("read", path="/etc/passwd"),
        call("bash", command="cat > out <<EOF\nheredoc-marker\nEOF\ngit status -m flag-marker", outside=True),
        call("bash", command="PASSWORD=variable-marker true", outside=True),
        "answer-marker",
    ]
    run = say("task-marker", *replies, ask=ask, check="true check-marker")
    records = audited.records()
    calls = [(each["event"], each.get("path") or each["programs"]) for each in records if "tool" in each]
    assert calls == [
        ("ran", "notes.txt"),
        ("ran", forged),
        ("denied", "/etc/passwd"),
        *((event, ["cat", "git status"]) for event in ("requested", "approved", "ran")),
        *((event, ["true"]) for event in ("requested", "declined", "denied")),
    ]
    assert all(each["outside"] for each in records if each.get("tool") == "bash")
    assert [each["event"] for each in (records[0], *records[-2:])] == ["started", "checked", "finished"]
    who = {(each["uid"], each["session"], each["folder"], each["model"]) for each in records}
    assert who == {(os.getuid(), run.events[0].session, str(in_process.project), "scripted.gguf")}
    assert all(re.fullmatch(r"<86>inhouse\[\d+\]: [ -~]+", datagram) for datagram in audited.datagrams)
    assert "marker" not in "".join(audited.datagrams)


def test_sub_agents_scripts_hooks_roles_and_a_resume_are_in_it(say, put, audited, endpoint):
    put({"~/../home/hooks.json": {"hooks": {"Stop": [{"hooks": [{"command": "true hush"}]}]}}})
    roles = {"summary": {"model": "brief", "endpoint": f"{endpoint.url}/?key=hush"}}
    replies = [task("explore"), call("read", path="/etc/passwd"), "None.", call("script", code="bash('ls')"), "Done."]
    say("Go", *replies, roles=roles, yes=True, until=lambda event: getattr(event, "name", "") == "script")
    say("", "Done.")
    records = audited.records()
    nested = [(each["event"], each["agent"], each["tool"]) for each in records if "agent" in each]
    assert nested == [("denied", "explore", "read"), ("ran", "script", "bash")]
    assert (records[0]["roles"], records[0]["yes"]) == ({"summary": "brief"}, True)
    assert {"resumed", "hooked"} <= {each["event"] for each in records} and "hush" not in str(records)


def test_a_program_cannot_switch_it_off(audited, in_process, monkeypatch):
    monkeypatch.setenv("INHOUSE_TRAIL", "/dev/null")
    with pytest.raises(Problem, match="trail is locked"):
        Agent(in_process.project, trail="/dev/null")
    in_process.script("Done.")
    with Agent(in_process.project, trail=None) as agent:
        agent.run("Go")
    assert [each["event"] for each in audited.records()] == ["started", "finished"]


def test_nothing_runs_without_it(audited, in_process):
    audited.close()
    in_process.script(call("write", path="a", content="a"), "Done.")
    with Agent(in_process.project) as agent, pytest.raises(Problem, match="trail cannot be sent"):
        agent.run("Go")
    assert (in_process.requests, in_process.logs) == ([], [])


def test_a_run_ends_when_syslog_does_and_its_log_is_whole(say, audited, in_process):
    async def ask(asked):
        audited.close()
        return Answered("yes")

    with pytest.raises(Problem, match="trail cannot be sent"):
        say("Go", call("write", path="a", content="a"), call("bash", command="touch b", outside=True), ask=ask)
    assert (in_process.project / "a").exists() and not (in_process.project / "b").exists()
    assert '"type": "finished"' in in_process.logs[0].read_text().splitlines()[-1]


def test_a_kept_attempt_is_sent_once_and_with_no_sandbox_every_command_is_outside(syslog):
    start = RunStarted("s", "", "/w", "", None, "m", False, sandbox="none")
    settings = Settings(trail=syslog.address, endpoint="http://ann:hush@box:1/hush")
    watch = trail.watching(lambda event: None, start, settings, str, is_resumed=False)
    result = ToolFinished(Call("bash", {"command": "ls"}, "c1"), "")
    watch(Nested("a", "attempt 1", result))
    watch(result)
    started, ran = syslog.records()
    assert (started["endpoint"], ran["agent"], ran["outside"]) == ("box:1", "attempt 1", True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("mysql -phush | tee log && sudo reboot", ["mysql", "tee", "sudo reboot"]),
        ("cat <<'EOF' > f\nhush\n$(hush)\nEOF", ["cat"]),
        ("cat <<A <<B\nhush\nA\nhush\nB\n", ["?"]),
        ("cat <<EOF\nhush\n", ["?"]),
        ("python -c 'hush'; echo hush; $X hush; bash -c 'rm hush'", ["python", "echo", "?", "bash", "rm"]),
        ("'two\nlines' hush", ["?"]),
        (";".join(f"p{n}" for n in range(99)), [*(f"p{n}" for n in range(40)), "?"]),
    ],
)
def test_of_a_command_only_its_programs_are_named(line, expected):
    assert trail.programs(line) == expected


def test_the_terminal_sends_a_typed_command_and_keeps_to_the_approved_models(inhouse, syslog):
    other = shutil.copy(inhouse.model, inhouse.engine / "other.gguf")
    with Screen(inhouse, replies=["One."], trail=syslog.address, approved_models=inhouse.model) as screen:
        screen.ready("scripted.gguf")
        screen.say(f"/model {other}", "The setting approved_models approves")
        screen.say("!expr 600 + 66", "666")
        screen.say("Go", "One.")
    sent = [(each["event"], each.get("programs") or each["model"]) for each in syslog.records()]
    assert sent == [("typed", ["expr"]), ("started", "scripted.gguf"), ("finished", "scripted.gguf")]


def test_deleting_a_session_is_recorded(inhouse, syslog):
    inhouse("run", "Say hello.", replies=["Hello."])
    session = inhouse.logs[0].stem
    assert inhouse("sessions", "delete", session, trail=syslog.address).status == 0
    assert [(record["event"], record["session"]) for record in syslog.records()] == [("deleted", session)]
