"""The life of the real llama-server's process, and of scripts that misbehave in its place."""

import asyncio
import os
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from inhouse.hardware.errors import Problem
from inhouse.models.profile import Sampling
from inhouse.serving.engines import process as any_process
from inhouse.serving.engines.llama import process
from inhouse.serving.engines.process import environment
from inhouse.serving.engines.protocol import OutOfMemory
from inhouse.serving.engines.sockets import socket_folders
from tests.models.processes import survivors
from tests.serving.examples import collected
from tests.serving.launches import on_one_core

LAUNCHER = """
import asyncio, sys
from inhouse.serving.engines.llama.process import serve

async def main():
    async with serve(sys.argv[1], sys.argv[2:]):
        print("healthy", flush=True)
        sys.stdin.read()

asyncio.run(main())
"""


@pytest.fixture
def options(small_model):
    return on_one_core(small_model, 1024)


def script(folder, body):
    (folder / "server").write_text(f"#!/bin/sh\n{body}\n")
    (folder / "server").chmod(0o755)
    return folder / "server"


def descendants(pid=None):
    return set(psutil.Process(pid).children(recursive=True))


def folders_of(pid):
    return [folder for folder in socket_folders() if f"-{pid}-" in folder.name]


def run(server, options=(), use=None):
    async def main():
        async with process.serve(server, options) as engine:
            await use(engine)

    asyncio.run(main())


@pytest.fixture(autouse=True)
def started():
    """Gives the processes that the test has running. None of them, and no socket, may outlive it."""
    before = descendants()
    yield lambda: descendants() - before
    assert (descendants() - before, folders_of(os.getpid())) == (set(), [])


def test_the_engine_is_reached_only_through_a_private_socket(llama_server, options, started, monkeypatch):
    monkeypatch.setenv("LLAMA_API_KEY", "meant for another server")
    running = []

    async def inspect(engine):
        assert await engine.tokenize(["Hello"])
        running.extend(started())
        (server,) = (child for child in running if child.name() != "bwrap")
        socket = Path(server.cmdline()[-1])
        assert socket.is_socket()
        assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
        assert Path(f"/proc/{server.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()

    run(llama_server, options, inspect)
    assert survivors(running) == []


def test_an_engine_that_dies_in_use_is_a_clear_problem(llama_server, options, started):
    async def kill_and_ask(engine):
        stream = engine.generate(await engine.tokenize(["1, 2, 3, 4,"]), Sampling(temperature=0), 1000)
        await anext(stream)
        next(child for child in started() if child.name() != "bwrap").kill()
        await collected(stream)

    with pytest.raises(Problem, match="stopped answering"):
        run(llama_server, options, kill_and_ask)


def test_an_engine_that_cannot_load_its_model_is_quoted(llama_server, small_model, options, tmp_path):
    with small_model.path.open("rb") as weights:
        (tmp_path / "cut.gguf").write_bytes(weights.read(2**22))
    with pytest.raises(Problem, match=r"(?s)exited with status 1 while loading.*cut\.gguf"):
        run(llama_server, [*options, "--model", tmp_path / "cut.gguf"])


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("echo 'cudaMalloc failed: out of memory'; exit 1", OutOfMemory),
        ("kill -9 $$", OutOfMemory),
        ("exit 1", Problem),
    ],
)
def test_a_lack_of_memory_is_told_from_other_failures(tmp_path, body, kind):
    with pytest.raises(Problem) as raised:
        run(script(tmp_path, body))
    assert raised.type is kind


def test_never_becoming_healthy_is_told_from_exiting(tmp_path, monkeypatch):
    monkeypatch.setattr(any_process, "LOAD_SECONDS", 0.3)
    with pytest.raises(Problem, match="never became healthy"):
        run(script(tmp_path, "sleep 120"))


def test_ctrl_c_during_the_load_leaves_no_process(tmp_path, started):
    async def interrupt():
        loading = asyncio.create_task(process.serve(script(tmp_path, "sleep 120"), ()).__aenter__())
        while not loading.done() and not any(child.name() == "sleep" for child in started()):
            await asyncio.sleep(0.01)
        running = started()
        loading.cancel()
        with pytest.raises(asyncio.CancelledError):
            await loading
        return running

    assert survivors(asyncio.run(interrupt())) == []


def test_sigkill_of_inhouse_ends_the_engine_and_the_next_start_sweeps_up(llama_server, options, tmp_path):
    command = [sys.executable, "-c", LAUNCHER, llama_server, *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as launcher:
        assert launcher.stdout.readline() == "healthy\n"
        running = descendants(launcher.pid)
        assert folders_of(launcher.pid)
        launcher.kill()
    assert running
    assert survivors(running) == []
    with pytest.raises(Problem, match="status 7"):
        run(script(tmp_path, "exit 7"))
    assert folders_of(launcher.pid) == []


TREE = """
import sys
from inhouse.hardware import bubblewrap
from inhouse.serving.engines import process

def refuse():
    raise process.Problem("There are no namespaces here.", "")

if sys.argv[1] == "without namespaces":
    bubblewrap.require = refuse
with process.child_process(["sh", "-c", "sleep 300 & sleep 300 & echo started; wait"], {}, 1):
    sys.stdin.read()
"""


@pytest.mark.parametrize("killed", ["inhouse", "the front process", "nothing"])
@pytest.mark.parametrize("fence", ["with namespaces", "without namespaces"])
def test_an_engines_whole_tree_ends(fence, killed):
    command = [sys.executable, "-c", TREE, fence]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as launcher:
        assert launcher.stdout.readline() == "started\n"
        running = descendants(launcher.pid)
        assert len(running) >= 4
        if killed == "the front process":
            next(each for each in running if len(each.children()) == 2).kill()
        else:
            launcher.kill() if killed == "inhouse" else launcher.stdin.close()
        assert survivors(running) == []


@pytest.mark.parametrize(
    ("own", "spins"), [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "active"}, None)]
)
def test_an_engines_threads_spin_briefly_unless_the_user_says_otherwise(monkeypatch, own, spins):
    monkeypatch.setattr("os.environ", own)
    assert environment().get("GOMP_SPINCOUNT") == spins
