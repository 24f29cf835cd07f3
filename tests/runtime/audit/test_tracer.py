import contextlib
import json
import subprocess
import sys

import psutil
import pytest

from inhouse.agent.sandbox.tiers import confine
from inhouse.agent.sandbox.tiers.on_host import program
from tests.isolation import NO_NAME, NOWHERE, isolated
from tests.scripted import PATIENCE

WATCHER = """
import json, os, sys
from pathlib import Path
from inhouse.runtime.audit.tracer import watching
with watching({**os.environ, "HTTPS_PROXY": "localhost:3128"}, Path.cwd()) as watch:
    statuses = [watch.run(command) for command in json.loads(sys.argv[1])]
seen = watch.recording
contacts = [[f"{each.kind} {each.target}" for each in kept] for kept in (seen.attempts, seen.local)]
print(json.dumps([statuses, *contacts, [[each.address, each.reach] for each in seen.listening], list(seen.blind)]))
"""
PLANTED = f"""
import contextlib, os, threading
from socket import *
def tried(act):
    with contextlib.suppress(OSError):
        act()
tried(lambda: socket().connect(("{NOWHERE}", 1)))
tried(lambda: socket(type=SOCK_DGRAM).sendto(b"x", ("{NOWHERE}", 2)))
tried(lambda: socket(type=SOCK_DGRAM).sendmsg([b"x"], [], 0, ("{NOWHERE}", 3)))
(thread := threading.Thread(target=tried, args=[lambda: socket().connect(("{NOWHERE}", 4))])).start()
thread.join()
tried(lambda: getaddrinfo("{NO_NAME}", 80))
tried(lambda: socket().connect(("127.0.0.1", 3128)))
own, wide = create_server(("127.0.0.1", 7001)), create_server(("0.0.0.0", 7002))
socket().connect(("127.0.0.1", 7001))
"""


def python(code):
    return [sys.executable, "-IS", "-c", code]


def watched(folder, *commands):
    command = isolated([sys.executable, "-c", WATCHER, json.dumps(commands)], folder)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_each_way_out_is_seen_and_told_from_local_traffic(tmp_path):
    statuses, attempts, local, listening, blind = watched(tmp_path, python(PLANTED))
    assert (statuses, blind) == ([0], [])
    ways = [f"{kind} {NOWHERE}:{port}" for port, kind in enumerate(("connect", "datagram", "datagram", "connect"), 1)]
    assert set(attempts) >= {*ways, f"look-up {NO_NAME} at 127.0.0.1:53", "connect 127.0.0.1:3128, a proxy"}
    assert "connect 127.0.0.1:7001" in local and not any("7001" in each for each in attempts)
    assert sorted(listening) == [["0.0.0.0:7002", "other machines"], ["127.0.0.1:7001", "this machine"]]


def test_a_process_that_has_left_its_parent_is_watched_and_then_ended(tmp_path):
    stray = f"echo $$ >pid; read _ <go; (: >/dev/tcp/{NOWHERE}/5); echo >done; exec sleep 600"
    start = ["sh", "-c", 'mkfifo go done; setsid bash -c "$1" & exit 7', "sh", stray]
    statuses, attempts, *_ = watched(tmp_path, start, ["sh", "-c", "echo >go; read _ <done"])
    assert (statuses, attempts) == ([7, 0], [f"connect {NOWHERE}:5"])
    with contextlib.suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE


@pytest.mark.skipif(confine.version() < 3, reason="This kernel has no Landlock.")
def test_the_landlock_tiers_own_filter_hides_nothing(tmp_path):
    plan = {"files": [["read", "/"], ["write", str(tmp_path)]], "environment": {}, "network": False, "threads": 2**14}
    plan |= {"ports": [], "listeners": str(tmp_path), "sockets": [], "host_sockets": [], "tracer": 0, "traced": []}
    (tmp_path / "plan").write_text(json.dumps(plan))
    _, attempts, *_ = watched(tmp_path, ["sh", "-c", '"$@" 3<plan', "sh", *program("confine"), "3", *python(PLANTED)])
    assert set(attempts) >= {
        f"connect {NOWHERE}:1",
        f"connect {NOWHERE}:4",
        "datagram unknown, since its socket was refused",
    }


def test_a_program_that_cannot_be_read_is_named(tmp_path):
    code = "import ctypes, socket; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); socket.socket().connect_ex(('127.0.0.1', 1))"
    assert "does not let its memory be read" in watched(tmp_path, python(code))[4][0]


def test_a_watched_sandbox_can_still_be_killed(tmp_path):
    code = """
import subprocess
from inhouse.agent.sandbox.tiers.bubblewrap import _kill
box = subprocess.Popen(["bwrap", "--dev-bind", "/", "/", "sh", "-c", "echo; exec sleep 600"], stdout=-1)
box.stdout.readline(), _kill(box.pid), box.wait()
"""
    assert watched(tmp_path, [sys.executable, "-c", code])[0] == [0]
