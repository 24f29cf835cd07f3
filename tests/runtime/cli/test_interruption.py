"""However inhouse is stopped, it leaves no process behind."""

import contextlib
import os
import shutil
import signal

import psutil
import pytest

from tests.scripted import Scripted, call, wait_until

WRITE = call("write", path="made", content="")
SLEEP = "trap '' INT TERM; touch waiting; sleep 600"
WITHOUT_DAEMON = pytest.param("off", marks=pytest.mark.settings(daemon=False))
MOMENTS = {
    "loading": (["run", "Go."], {"loading": "hang"}),
    "reply": (["run", "Go."], {"replies": [WRITE, Scripted("Let me", then="hang")]}),
    "command": (["run", "Go."], {"replies": [WRITE, call("bash", command=SLEEP)]}),
    "check": (["run", "Go.", "--check", f"test -e made || exit; {SLEEP}"], {"replies": [WRITE, "Done."]}),
    "first check": (["run", "Go.", "--check", f"touch made; {SLEEP}"], {}),
    "sandbox": (["sandbox", "--", "sh", "-c", SLEEP], {}),
}


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def engines_of_the_daemon(inhouse):
    """Return the processes of this test's engine, if the daemon has started one."""
    children = [child for daemon in inhouse.daemons for child in psutil.Process(daemon["pid"]).children(recursive=True)]
    return [child for child in children if is_alive(child)]


def stopped(inhouse, moment, how):
    arguments, script = MOMENTS[moment]
    process = inhouse.start(*arguments, **script)
    marks = (inhouse.engine / "waiting", inhouse.project / "waiting")
    wait_until(lambda: any(mark.exists() for mark in marks), process)
    family = psutil.Process(process.pid).children(recursive=True)
    if moment == "loading":
        family += engines_of_the_daemon(inhouse)
    assert family
    # A terminal signals the whole group.
    (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
    run = inhouse.finish(process)
    wait_until(lambda: not any(map(is_alive, family)))
    return run


@pytest.mark.parametrize(
    ("moment", "how"),
    [*((name, signal.SIGINT) for name in MOMENTS), ("reply", signal.SIGTERM), ("reply", signal.SIGHUP)],
)
def test_ctrl_c_says_so_and_reports_what_changed(inhouse, moment, how):
    run = stopped(inhouse, moment, how)
    assert run.status == 130
    assert run.err.count("Interrupted") == 1
    if moment not in ("loading", "sandbox"):
        assert run.end.outcome == "interrupted"
        assert "Added made" in run.out


@pytest.mark.settings(daemon=False)
@pytest.mark.parametrize("moment", ["loading", "reply"])
def test_without_the_daemon_ctrl_c_ends_the_engine_too(inhouse, moment):
    assert stopped(inhouse, moment, signal.SIGINT).status == 130


def test_ctrl_c_while_the_files_are_listed_leaves_no_unfinished_log(inhouse):
    slow = inhouse.project / "rg"
    slow.write_text(f"#!/bin/sh\n{SLEEP}")
    slow.chmod(0o755)
    inhouse.environment["PATH"] = f"{inhouse.project}:{inhouse.environment['PATH']}"
    assert (stopped(inhouse, "reply", signal.SIGINT).status, inhouse.logs) == (130, [])


@pytest.mark.parametrize("daemon", ["default", WITHOUT_DAEMON])
@pytest.mark.parametrize("moment", ["loading", "command"])
def test_sigkill_takes_commands_and_an_engine_that_is_not_shared_with_it(inhouse, moment, daemon):
    assert stopped(inhouse, moment, signal.SIGKILL).status == -signal.SIGKILL


INTERRUPT_AN_IMPORT = """
import signal, sys

class Interrupting:
    def __set_name__(self, owner, name):
        signal.raise_signal(signal.SIGINT)

def on_import(event, details):
    if event == "import" and details[0] == "typer":
        {}

sys.addaudithook(on_import)
"""


@pytest.mark.parametrize(
    "statement",
    [
        pytest.param("signal.raise_signal(signal.SIGINT)", id="plainly"),
        pytest.param("type('A', (), {'a': Interrupting()})", id="wrapped in another error"),
    ],
)
def test_ctrl_c_while_the_program_loads(inhouse, statement):
    (inhouse.engine / "sitecustomize.py").write_text(INTERRUPT_AN_IMPORT.format(statement))
    inhouse.environment["PYTHONPATH"] = str(inhouse.engine)
    assert inhouse("run", "Go.").status == 130


def test_a_command_whose_sandbox_was_still_being_set_up_at_a_sigkill_never_runs(inhouse):
    slow = inhouse.engine / "bwrap"
    wait = f"touch {inhouse.engine}/waiting; until [ -e {inhouse.engine}/go ]; do sleep 0.01; done"
    slow.write_text(f'#!/bin/sh\ncase "$*" in *"touch late") {wait};; esac\nexec {shutil.which("bwrap")} "$@"\n')
    slow.chmod(0o755)
    inhouse.environment["PATH"] = f"{inhouse.engine}:{inhouse.environment['PATH']}"
    process = inhouse.start("run", "Go.", replies=[call("bash", command="touch late")])
    wait_until((inhouse.engine / "waiting").exists, process)
    family = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    (inhouse.engine / "go").touch()
    wait_until(lambda: not any(map(is_alive, family)))
    assert not (inhouse.project / "late").exists()
