"""A result that the sandbox has shaped says so and names the way out, and no other result does."""

import asyncio
import socket

import pytest

from inhouse.serving.chat import Call
from tests.scripted import PATIENCE
from tests.trees import lay

with_mounts = pytest.mark.parametrize("tier", ["bubblewrap"], indirect=True)


@with_mounts
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("df -h | head", "sandbox's view of disks"),
        ("timeout 5 /bin/ps aux", "sandbox's view of disks, processes"),
        ("ls ~", "does not show or change the host's ~."),
        ("du -sh /var/log", "host's /var/log."),
        ("echo 'alias a=b' >> ~/.bashrc", "host's ~/.bashrc."),
        ("cat /var/log/syslog | tail", "host's /var/log/syslog. The user can add it to read"),
        ("systemctl status nginx | head", "host's services"),
        ("touch /usr/new | cat", "only the project's unprotected files, /tmp and ~"),
        ("set -u; echo $SHOP_URL", "withholds $SHOP_URL"),
        ("python3 -c \"print('Could not resolve host: mirror.test')\" | tail", "has no network"),
        ("echo A=1 | tee -a .env", "hides .env"),
        ("source .env; echo bad login $TOKEN; false", ".env has dummy values"),
    ],
)
def test_the_note_gives_the_reason_and_the_way_out(acting, root, environment, line, said):
    environment["SHOP_URL"] = "set"
    lay(root, {".env": "TOKEN=hush\n"})
    note = acting().bash(line).output.splitlines()[-1]
    assert said in note and "outside=true" in note


@with_mounts
def test_ordinary_work_gets_no_note(acting, root):
    lay(root, {"errors.py": "# Read-only file system, connection refused, name resolution\n", ".env": "A=b\n"})
    session = acting()
    for line in (
        "cat errors.py | head",
        "cat absent",
        f"ls '{root}' /usr/bin/env 2>/dev/null",
        "echo a > /tmp/a; mkdir -p ~/.cache/a; sed /^x/d /tmp/a",
        "python3 -c 'print(4 / 2, 4 // 2, \"/api/users\"); exit(1)'",
        "echo ps df; false",
    ):
        assert "sandbox" not in session.bash(line).output, line


@pytest.mark.parametrize("tier", ["landlock"], indirect=True)
def test_under_landlock_the_note_names_what_stands_for_tmp(acting, root, tmp_path):
    lay(root, {".env": "A=b\n"})
    note = acting().bash(f"echo > {tmp_path}/new").output.splitlines()[-1]
    assert "$TMPDIR (not /tmp)" in note and ".env" not in note


@with_mounts
def test_a_refused_port_is_blamed_on_the_sandbox_only_if_the_host_serves_it(acting):
    session = acting()
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        line = f"cat </dev/tcp/127.0.0.1/{port}"
        assert "sandbox" not in session.bash(line).output
        server.listen()
        assert f"ports = [{port}]" in session.bash(line).output
        assert f"ports = [{port}]" in session.bash(f"({line}) 2>&-").output
        unnamed = f"python3 -c 'import socket; socket.socket().connect((\"\", {port}))'"
        assert "host's localhost" in session.bash(unnamed).output


@with_mounts
def test_looking_for_a_job_s_process_names_poll(acting):
    session = acting()
    assert "poll" not in session.bash("pgrep sleep").output
    session.call("bash", command="sleep 60", background=True)
    assert "use poll" in session.bash("pgrep sleep").output


@with_mounts
def test_a_read_only_command_is_not_sent_outside(acting):
    session = acting()
    result = asyncio.run(session.sandbox.run(["touch", "a"], PATIENCE, 4000, read_only=True))
    note = session.safeguards.hint(Call("bash", {"command": "touch a"}), result.output, failed=True)
    assert "read-only here" in note and "outside" not in note
