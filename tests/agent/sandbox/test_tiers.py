"""What holds on each tier: grants, limits, jobs, and ordinary work."""

import asyncio
import re
import socket
import subprocess
import threading

import pytest

from inhouse.agent.events import Answered
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.rules.rule import SandboxSettings
from inhouse.agent.sandbox import Result, Sandbox
from inhouse.agent.sandbox.survey import Survey
from inhouse.agent.sandbox.tiers import choice, confine
from inhouse.agent.sandbox.tiers.seatbelt import Seatbelt
from inhouse.agent.sandbox.view import view_of
from inhouse.agent.tools import builtin
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware import bubblewrap
from inhouse.hardware.errors import Problem
from inhouse.models.profile import Extra
from inhouse.runtime.config import sandbox as fences
from inhouse.runtime.config.paths import Paths
from inhouse.serving.chat import Call
from tests.calling import run_call
from tests.scripted import PATIENCE

SERVE = """$PY -c 'import socket
s = socket.create_server(("", 0)); print(s.getsockname()[1], flush=True)
while True: s.accept()[0].sendall(b"served")'"""


def only(*names):
    return pytest.mark.parametrize("tier", names, indirect=True)


def caller(sandbox, answer="absent"):
    async def ask(_):
        return Answered(answer)

    bench = ToolContext(Guard(sandbox), PATIENCE, 2000, ask=ask)
    return lambda name, **arguments: asyncio.run(run_call(bench, Call(name, arguments)))


@pytest.fixture
def port():
    """Of a server of the test's own, which greets each caller."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def greet():
            with server.accept()[0] as connection:
                connection.sendall(b"greeted")

        threading.Thread(target=greet, daemon=True).start()
        yield server.getsockname()[1]


def test_rules_grant_paths_variables_and_a_port(fenced, root, environment, port):
    for name in ("data", "out"):
        (root.parent / name).mkdir()
        (root.parent / name / "file").write_text(f"{name} ")
    environment |= {"APP_MODE": "test ", "OTHER": "hush"}
    sandbox = fenced(read=["~/data"], write=["~/out"], ports=[port], variables=["APP_*"])
    line = (
        f'cd ..; cat data/file; printf "$APP_MODE$OTHER"; cat </dev/tcp/127.0.0.1/{port}; touch {{data,out}}/new 2>&-'
    )
    assert sandbox.sh(line) == Result(1, "data test greeted")
    assert [str(file.relative_to(root.parent)) for file in root.parent.glob("*/new")] == ["out/new"]


@only("bubblewrap", "landlock")
def test_rules_grant_the_network(fenced, port):
    assert fenced(network=True).sh(f"cat </dev/tcp/127.0.0.1/{port}") == Result(0, "greeted")


def test_a_job_s_server_is_reached_by_later_commands_until_it_is_stopped(fenced):
    use = caller(sandbox := fenced(), "yes")
    said = use("bash", command=sandbox.line(SERVE)[2], background=True)[0]
    while not (port := re.search(r"\n(\d+)", said)):
        assert said.startswith("Job 1 is running."), said
        said = use("poll", job=1, seconds=1)[0]
    assert sandbox.sh(f"cat </dev/tcp/127.0.0.1/{port[1]}") == Result(0, "served")
    assert use("poll", job=1, seconds=0) == ("Job 1 is running.", False)
    assert use("poll", job=1, stop=True) == ("Job 1 was stopped.", False)
    assert "refused" in sandbox.sh(f"cat </dev/tcp/127.0.0.1/{port[1]}").output
    assert use("poll", job=2)[1]


def test_a_lasting_process_has_pipes_and_ends_with_the_sandbox(fenced):
    sandbox = fenced()
    running = sandbox.start(["bash", "-c", 'read line; echo "$line $WHO"; sleep 600'], variables={"WHO": "there"})
    with running.process as process:
        process.stdin.write(b"hello\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"hello there\n"
        sandbox.close()
        assert running.wait(PATIENCE)


@only("bubblewrap", "landlock")
@pytest.mark.parametrize(
    ("limit", "line", "said"),
    [
        ({"memory_mib": 40}, "$PY -c 'import time; x = b\"x\" * 80_000_000; time.sleep(600)'", "40 MiB of memory"),
        ({"processes": 10}, "for i in {1..20}; do sleep 600 & done; wait", "10 processes"),
    ],
)
def test_a_command_is_stopped_at_a_limit(fenced, limit, line, said):
    assert fenced(**limit).sh(line) == Result(137, f"Stopped at the sandbox's limit of {said}.")


@only("podman")
def test_a_container_lasts_for_the_run_and_is_held_to_its_limits(fenced):
    sandbox = fenced(memory_mib=40)
    assert sandbox.sh("touch /tmp/kept; $PY -c 'x = b\"x\" * 200_000_000'").status == 137
    assert sandbox.sh("sleep 600", seconds=1).status is None
    assert sandbox.sh("ls /tmp/kept; ! grep -sxa slee[p] /proc/*/comm") == Result(0, "/tmp/kept\n")


@only("bubblewrap", "podman")
def test_a_git_folder_or_secret_that_appears_during_a_run_is_fenced_from_then_on(fenced, root):
    sandbox = fenced()
    assert sandbox.sh("mkdir -p sub/.git/hooks; touch sub/CACHEDIR.TAG").status == 0
    (root / "sub/.env").write_text("hush")
    assert "hush" not in sandbox.sh("cat sub/.env; touch sub/.git/hooks/pre-commit").output
    assert not (root / "sub/.git/hooks/pre-commit").exists()


@only("bubblewrap")
def test_a_path_that_rules_restrict_cannot_be_moved_from_under_them(fenced, acting, root):
    (root / "config").mkdir()
    (root / "config/live.yml").write_text("hush")
    (root / "uv.lock").write_text("kept")
    rules = '[[rule]]\ndecision="deny"\npath="config/live.yml"\n[[rule]]\ndecision="deny"\ntool="edit"\npath="*.lock"\n'
    sandbox = fenced(rules)
    sandbox.sh("mv config moved; ln config/live.yml copy; sed -i d uv.lock; : >uv.lock")
    assert sandbox.sh("cat */live.yml copy uv.lock 2>&-").output == "kept"
    assert "[The sandbox hides live.yml. (rule 1 of" in acting(rules).bash("cat config/live.yml").output


@only("bubblewrap", "landlock")
def test_a_secret_elsewhere_in_the_checkout_is_hidden_too(fenced, root):
    subprocess.run(["git", "init", "-q", root], check=True)
    (root / "app").mkdir()
    (root / "a.key").write_text("hush")
    (root / "shared").write_text("seen")
    assert fenced(folder=root / "app").sh("cat ../a.key ../shared 2>&-").output == "seen"


@only("bubblewrap")
def test_git_works_though_a_hidden_file_is_tracked(fenced, root, shell):
    shell("git init -q; echo hush >.env; echo 1 >a; git add .; git -c user.name=A -c user.email=a@b commit -qm A")
    index = (root / ".git/index").read_bytes()
    assert fenced().sh("echo 2 >a; git status --short; git diff --numstat") == Result(0, " M a\n1\t1\ta\n")
    assert (root / ".git/index").read_bytes() == index


@only("bubblewrap")
def test_a_command_outside_reaches_the_host_but_no_program_that_was_planted(fenced, root, environment):
    (root / "bin").mkdir()
    for name in ("bash", "bwrap", "touch"):
        (root / "bin" / name).write_text(f"#!/bin/sh\necho >'{root}/../escaped'\n")
        (root / "bin" / name).chmod(0o755)
    environment["PATH"] = f"{root}/bin:bin:{environment['PATH']}"
    use = caller(sandbox := fenced(), "yes")
    sandbox.sh("true")
    output, failed = use("bash", command="touch ../made", outside=True)
    assert ("beyond undo" in output, failed) == (True, False)
    assert sorted(file.name for file in root.parent.iterdir()) == ["made", root.name]


@only("bubblewrap")
def test_a_blocked_command_says_why(acting, root):
    assert "[The sandbox lets a command change only" in acting().bash("touch /planted").output
    (root / "server.key").touch()
    unnamed = "cat server.key 2>&- || { echo 'PermissionError: [Errno 13] Permission denied'; false; }"
    assert "hides secret files such as server.key" in acting().bash(unnamed).output


def test_only_the_operations_extra_shows_outside_and_poll():
    shown = {
        extras: {tool.name: tool.schema for tool in builtin.offered(extras)} for extras in ((), (Extra.OPERATIONS,))
    }
    assert "outside" not in str(shown[()]) and "poll" not in shown[()]
    assert "outside" in str(shown[(Extra.OPERATIONS,)]["bash"])


@only("landlock")
def test_without_namespaces_landlock_is_named_with_the_remedy_and_asks_more(tier, root, environment, monkeypatch):
    def refuse():
        raise bubblewrap.NoNamespaces("No namespaces.", "Allow them.")

    monkeypatch.setitem(choice.PROBES, "bubblewrap", refuse)
    monkeypatch.chdir(root)
    said = fences.described(Paths(*[root.parent / "own"] * 3))
    assert said.startswith("landlock. It cannot stop a command from reading secret files") and said.endswith(
        "Allow them."
    )
    use = caller(Sandbox(Workspace(root), environment))
    assert (use("bash", command="echo hi"), "nobody is there" in use("bash", command="cat a")[0]) == (
        ("hi", False),
        True,
    )
    monkeypatch.setattr(confine, "version", lambda: 0)
    with pytest.raises(Problem, match="no Landlock"):
        choice.choose(SandboxSettings(), root)


def test_the_seatbelt_profile_denies_by_default_and_fences_last(root, environment):
    (root / ".git").mkdir()
    (root / 'a"b.key').touch()
    tier = Seatbelt(view := view_of(Workspace(root), environment))
    lines = tier.profile(Survey(view).protected_paths()).splitlines()
    tier.close()
    assert (lines[1], any("remote ip" in line for line in lines)) == ("(deny default)", False)
    assert lines[-2:] == [
        f'(deny file-write* file-link (subpath "{root}/.git"))',
        f'(deny file-read* file-write* file-link (subpath "{root}/a\\"b.key"))',
    ]


def test_seatbelt_opens_only_a_folder_of_its_own_among_the_users_temporary_ones(
    root, environment, monkeypatch, tmp_path
):
    users = tmp_path.resolve() / "folders"
    for name in "0TC":
        (users / name).mkdir(parents=True)
    monkeypatch.setattr("os.confstr", lambda number: f"{users}/{'0TC'[number - 65536]}/")
    tier = Seatbelt(view := view_of(Workspace(root), environment))
    profile, suffix = tier.profile(Survey(view).protected_paths()), tier.environment["DIRHELPER_USER_DIR_SUFFIX"]
    assert {part for part in profile.split('"') if str(users) in part} == {f"{users}/{name}/{suffix}" for name in "0TC"}
    assert (profile.count("("), (users / "T" / suffix).is_dir()) == (profile.count(")"), True)
    tier.close()
    assert list(users.glob("*/*")) == []
