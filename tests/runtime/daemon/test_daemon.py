"""The real daemon, with the scripted engine."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from inhouse.hardware.errors import Problem
from inhouse.runtime.config.rules import workspace_at
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon import address
from inhouse.runtime.daemon.link import Link
from tests.runtime.api.served import Served
from tests.runtime.api.test_load import ENDLESS, streaming
from tests.runtime.cli.test_interruption import is_alive
from tests.scripted import wait_until

pytestmark = pytest.mark.own_daemon


def daemon_of(inhouse):
    (status,) = inhouse.daemons
    return psutil.Process(status["pid"])


def said(served):
    served.script("Here.")
    return served.chat().json()["choices"][0]["message"]["content"]


def test_runs_share_one_engine_that_stepped_down_aloud_until_it_is_stopped(inhouse):
    pair = [inhouse.start("run", "Go.", replies=["Done."] * 2, loading="die once") for _ in range(2)]
    errors = "".join(inhouse.finish(process).err for process in pair)
    assert [process.returncode for process in pair] == [0, 0]
    assert "one step down the plan" in errors
    (loaded,) = json.loads(inhouse("ps", "--json").out)["daemons"][0]["engines"]
    loads = len(inhouse.loads)
    again = inhouse("run", "Go.", replies=["Done."])
    assert (again.status, "already loaded" in again.err, len(inhouse.loads)) == (0, True, loads)
    assert (loaded["model"], loaded["state"], loads) == ("scripted.gguf", "idle", 2)
    family = [daemon := daemon_of(inhouse), *daemon.children(recursive=True)]
    assert inhouse("stop").out == "Unloaded scripted.gguf\nThe daemon has ended\n"
    assert not any(map(is_alive, family))
    assert not address.folder(inhouse.paths).exists()


def test_a_server_shares_its_engine_with_a_run_and_outlives_the_engine_and_the_daemon(inhouse, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    served = Served(inhouse, replies=[ENDLESS])
    with streaming(served) as response:
        assert any('"content": "L"' in line for line in response.iter_lines())
    wait_until((inhouse.engine / "left").exists, served.process)
    assert (inhouse("run", "Go.", replies=["Done."]).status, len(inhouse.loads)) == (0, 1)

    engine = daemon_of(inhouse).children(recursive=True)[-1]
    engine.kill()
    wait_until(lambda: not is_alive(engine))
    assert (said(served), len(inhouse.loads)) == ("Here.", 2)

    family = (daemon := daemon_of(inhouse)).children(recursive=True)
    daemon.kill()
    wait_until(lambda: not any(map(is_alive, family)))
    assert (bool(family), said(served), len(inhouse.loads)) == (True, "Here.", 3)
    wait_until(lambda: inhouse.daemons[0]["engines"][0]["state"] == "served", served.process)
    assert "has died, and is started again" in served.stop().err


def test_an_idle_daemon_unloads_its_engine_and_ends(inhouse):
    assert inhouse("run", "Go.", replies=["Done."], idle_seconds=0).status == 0
    wait_until(lambda: not address.folder(inhouse.paths).exists())
    assert "no daemon runs" in inhouse("ps").err


def test_a_daemon_of_another_version_is_replaced(inhouse):
    older = (
        "import asyncio, sys; from inhouse.runtime.daemon import address, server\n"
        "from inhouse.runtime.config import paths\n"
        "address.version = lambda: 'older'; asyncio.run(server.Daemon(paths.locate(), 600).run())"
    )
    inhouse.paths.locks.mkdir()
    environment = inhouse.environment | {"INHOUSE_HOME": str(inhouse.home)}
    with subprocess.Popen([sys.executable, "-c", older], env=environment) as process:
        wait_until(lambda: inhouse.daemons, process)
        assert Link(inhouse.paths, Settings()).ask("status")["version"] == address.version()
        assert process.wait() == 0
    daemon = daemon_of(inhouse)
    shutil.rmtree(inhouse.home)  # Which leaves it nothing to be there for.
    wait_until(lambda: not is_alive(daemon))


CALL = """
import pickle, socket, sys
(connection := socket.socket(socket.AF_UNIX)).connect(sys.argv[1])
try:
    connection.sendall(len(call := pickle.dumps(("status", ()))).to_bytes(4, "big") + call)
    print("answered" if connection.recv(1) else "refused")
except ConnectionError:
    print("refused")
"""


def test_the_socket_is_private_hidden_from_sandboxes_and_deaf_to_one_that_sees_it(inhouse):
    Link(inhouse.paths, Settings()).ask("status")
    folder, call = address.folder(inhouse.paths), [sys.executable, "-c", CALL, address.own_socket(inhouse.paths)]
    assert folder.stat().st_mode & 0o777 == 0o700
    assert folder in workspace_at(Path("/tmp"), inhouse.paths).hidden
    fence = ["bwrap", "--dev-bind", "/", "/", "--unshare-all", "--"]
    assert [subprocess.check_output([*way, *call], text=True) for way in ([], fence)] == ["answered\n", "refused\n"]


def test_a_daemon_that_hangs_is_named(inhouse, monkeypatch):
    daemon = psutil.Process(Link(inhouse.paths, Settings()).ask("status")["pid"])
    daemon.suspend()
    try:
        with monkeypatch.context() as patch, pytest.raises(Problem, match=f"kill -9 {daemon.pid}"):
            patch.setattr("inhouse.runtime.daemon.link.ANSWER_SECONDS", 0.1)
            Link(inhouse.paths, Settings()).ask("status")
    finally:
        daemon.resume()


def test_a_folder_that_others_can_enter_is_not_used(inhouse):
    (folder := address.folder(inhouse.paths)).mkdir()
    folder.chmod(0o755)
    try:
        with pytest.raises(Problem, match="INHOUSE_DAEMON=false"):
            Link(inhouse.paths, Settings()).ask("status")
    finally:
        folder.rmdir()
