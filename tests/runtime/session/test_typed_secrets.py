"""A secret that the user types does its work, and goes nowhere else."""

import json
import subprocess

import pytest

from inhouse.agent.events import Answered, Finished
from inhouse.agent.secrets.masks import MASK, Masks
from inhouse.runtime.cli.commands.run import run as run_command
from inhouse.runtime.repl.typed_history import TypedHistory
from inhouse.runtime.sdk import Agent, Problem
from inhouse.runtime.session import history, typed_secrets, undoing
from inhouse.runtime.session.masked_diff import masked_diff
from tests.scripted import Scripted, call

TOKEN = "5be07d91c3a84f26e1d0b79a4c6f3825"
TASK = f"Put this token in config.yaml: {TOKEN}"
STUCK = [Scripted("Well", "die")]


def git(folder, *words):
    identity = ("-c", "user.name=Ann", "-c", "user.email=ann@example.org")
    return subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def last(inhouse):
    return next(history.records(inhouse.paths))


def as_released(inhouse):
    """Put the secrets back into the logs, as release 0.1.0 wrote them."""
    masks = typed_secrets.masks_for(inhouse.paths, last(inhouse))
    for log in inhouse.logs:
        log.write_text(masks.restored(log.read_text()))
    for file in inhouse.paths.sessions.glob("*.secrets.json"):
        file.unlink()
    assert any(TOKEN in log.read_text() for log in inhouse.logs)


@pytest.fixture
def repository(inhouse):
    git(inhouse.project, "init")
    git(inhouse.project, "config", "user.name", "Ann")
    git(inhouse.project, "config", "user.email", "ann@example.org")
    git(inhouse.project, "commit", "--allow-empty", "-m", "Begin")
    return inhouse


def shown_changes(inhouse):
    return masked_diff(inhouse.paths, last(inhouse), undoing.diff(inhouse.paths, last(inhouse), print))


def test_it_reaches_the_file_after_a_resume_and_nothing_else(repository):
    inhouse = repository
    first = inhouse("run", TASK, "--check", "test -s config.yaml", "--commit", replies=STUCK)
    mask = MASK.search(first.prompts[0])[0]
    second = inhouse("resume", replies=[call("write", path="config.yaml", content=f"x: {mask}\n"), "Done."])
    assert (inhouse.project / "config.yaml").read_text() == f"x: {TOKEN}\n"
    assert f"Put this token in config.yaml: {mask}" in git(inhouse.project, "log")
    assert shown_changes(inhouse)[0].endswith(f"+x: {mask}\n")
    assert f"+x: {TOKEN}\n" in inhouse("diff").out
    assert TOKEN not in "".join([*first.prompts, *second.prompts, second.out, inhouse.logs[0].read_text()])
    (kept,) = inhouse.paths.sessions.glob("*.secrets.json")
    assert kept.stat().st_mode & 0o077 == 0


def test_a_resumed_run_has_the_true_check(repository):
    inhouse, check = repository, f'API_TOKEN={TOKEN}; test "$(rev a)" = "$API_TOKEN"'
    inhouse("run", "Write a", "--check", check, "--commit", replies=STUCK)
    run = inhouse("resume", replies=[call("write", path="a", content=TOKEN[::-1]), "Done."])
    assert run.of(Finished)[-1].check == "passed"
    assert "Checked with: API_TOKEN=[secret:" in git(inhouse.project, "log")
    assert TOKEN not in inhouse.logs[0].read_text()


def test_a_command_and_a_function_get_the_real_value_and_the_rules_judge_it(in_process):
    (in_process.home / "permissions.toml").write_text(f'[[rule]]\ndecision = "deny"\ncommand = "touch {TOKEN}"\n')
    got = []

    def log_in(token: str) -> None:
        """Log in."""
        got.append(token)

    in_process.script("Noted.")
    with Agent(in_process.project, tools=[log_in]) as agent:
        agent.run(TASK)
        mask = MASK.search(last(in_process).start.task)[0]
        commands = (call("bash", command=command) for command in (f"echo {mask} | tee a", f"touch {mask}"))
        in_process.script(*commands, call("log_in", token=mask), "Done.")
        agent.run("Now use it")
    assert got == [TOKEN]
    assert {file.name: file.read_text() for file in in_process.project.iterdir()} == {"a": f"{TOKEN}\n"}
    assert TOKEN not in json.dumps(in_process.requests) + last(in_process).file.read_text()


def test_a_check_whose_secret_is_unknown_is_refused(in_process):
    with Agent(in_process.project) as agent, pytest.raises(Problem, match="whose secret is not known"):
        agent.run("Go", check="TOKEN=[secret:0123abcd] make test")


def test_answers_episodes_and_values_from_denied_files(in_process):
    (in_process.project / ".env").write_text("SMTP_PASS=wintermute\n")
    in_process.script(call("ask", question="Which?"), "Thanks.")
    answer = Answered("yes", "The password is Autumn2031")
    with Agent(in_process.project, approve=lambda _: answer) as agent:
        agent.run(f"Mail fails with wintermute. {TASK}")
    assert "The password is [secret:" in in_process.requests[-1]["prompt"]
    episodes = [file.read_text() for file in in_process.paths.memory.rglob("*.md")]
    assert any("Mail fails with [secret:" in episode for episode in episodes)
    seen = "".join([*episodes, in_process.logs[0].read_text(), json.dumps(in_process.requests)])
    assert not [secret for secret in (TOKEN, "wintermute", "Autumn2031") if secret in seen]


@pytest.mark.parametrize("aids", ["none", "brief"])
def test_a_released_log_gives_it_to_no_export_or_later_prompt(in_process, monkeypatch, aids):
    inhouse = in_process
    monkeypatch.chdir(inhouse.project)
    inhouse.script("No.", "Because.")
    with Agent(inhouse.project) as agent:
        agent.run(TASK)
        agent.run("Why not?")
    as_released(inhouse)
    for way in (["--html", "-"], ["--otlp", "-", "--content"]):
        exported = inhouse("export", inhouse.logs[0].stem, *way).out + inhouse("export", inhouse.logs[1].stem, *way).out
        assert "Put this token" in exported and TOKEN not in exported
    inhouse.script("Yes.")
    run_command("And now?", None, {"aids": aids}, yes=False, stdin=False, goes_on=True)
    prompt = inhouse.requests[0]["prompt"]
    assert "config.yaml: [secret:" in prompt and TOKEN not in prompt


def test_a_released_log_that_is_resumed_gives_it_to_no_commit(repository):
    inhouse = repository
    inhouse("run", TASK, "--check", "test -s a", "--commit", replies=STUCK)
    as_released(inhouse)
    run = inhouse("resume", replies=[call("write", path="a", content="a"), "Done."])
    message = git(inhouse.project, "log")
    assert "Put this token" in message and TOKEN not in message + "".join(run.prompts)


def test_the_changes_tab_hides_denied_files_and_masks_their_values_elsewhere(inhouse):
    (inhouse.project / ".env").write_text("SMTP_PASS=wintermute\n")
    lines = "\n".join(f"{TOKEN}{number}" for number in range(12))
    (inhouse.project / "deploy.txt").write_text(f"-----BEGIN PRIVATE KEY-----\n{lines}\n-----END PRIVATE KEY-----\n")
    command = "echo 'login wintermute' > mail.txt; echo HOST=inner > new.txt; sed -i 8d deploy.txt"
    inhouse("run", "Go", replies=[call("bash", command=command), "Done."])
    (inhouse.home / "permissions.toml").write_text('[[rule]]\ndecision = "deny"\npath = "new.txt"\n')
    patch, notes = shown_changes(inhouse)
    assert "+login [secret:" in patch and "\n-[secret:" in patch
    assert TOKEN not in patch and "inner" not in patch
    assert "new.txt" in notes[0]


def test_the_history_of_typed_lines_keeps_no_line_with_a_secret(tmp_path):
    file = tmp_path / "typed.json"
    file.write_text(json.dumps({"format": 1, "lines": [f"!curl -H 'Authorization: Bearer {TOKEN}'", "Hello"]}))
    typed = TypedHistory(file, lambda line: Masks().masked_prose(line) != line)
    for line in (TASK, "Thanks"):
        typed.store_string(line)
    assert json.loads(file.read_text())["lines"] == ["Thanks", "Hello"]
