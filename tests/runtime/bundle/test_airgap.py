"""A real bundle, on a machine that has nothing: make test-airgap."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pytest

from inhouse.hardware import bubblewrap
from inhouse.runtime.config.paths import locate
from tests.isolation import NOWHERE, ONLY_LOOPBACK
from tests.runtime.bundle import tiny

pytestmark = pytest.mark.airgap
TOP = Path(__file__).parents[3]
MODEL = os.environ.get("MODEL", "smollm2-1.7b")
USERS = {"ana": 64001, "bo": 64002}
PROGRAMS = """sh bash tar head tail cut cat wc uname df du mktemp mkdir chmod rm rmdir sha256sum getconf
ls cp mv env sed grep sort tr id true git bwrap ssh-keygen"""
"""No Python, ripgrep, Node.js or compiler."""
LIBRARIES = ("libstdc++.so.*", "libgomp.so.*", "libsqlite3.so.*", "libssl.so.*", "libpython*.so.*")
"""The bundle has to bring its own."""
NOTE = "The weather project's tests are run with python3 -m unittest."
SERVERS = {
    "time": {"command": "uvx", "args": ["mcp-server-time"]},
    "graph": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]},
}
NO_LICENCE = {"@modelcontextprotocol/server-memory"}
"""For its licence it points to a file that its package leaves out."""


@dataclass
class FarSide:
    folder: Path

    def run(self, line, user="ana", status=0, opt="--ro-bind"):
        """In namespaces of its own. Only root can really become another user; anyone else is mapped to one."""
        uid, folder = str(USERS[user]), self.folder
        become = ["setpriv", "--reuid", uid, "--regid", uid, "--clear-groups"] * (os.geteuid() == 0)
        fence = ["--unshare-all", "--uid", uid, "--gid", uid, "--die-with-parent", *bubblewrap.KERNEL_FILES]
        files = ["--ro-bind", folder / "etc", "/etc", "--ro-bind", folder / "media", "/media", "--tmpfs", "/tmp"]
        files += ["--bind", folder / user, f"/home/{user}", opt, folder / "opt", "/opt"]
        files += ["--ro-bind", "/sys/devices/system/cpu", "/sys/devices/system/cpu", "--symlink", "usr/bin", "/bin"]
        for name in filter(os.path.exists, ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/libexec")):
            files += ["--ro-bind", name, name]
            for found in (f for pattern in LIBRARIES for at in ("", "*-gnu/") for f in Path(name).glob(at + pattern)):
                files += ["--ro-bind", folder / "etc/empty", found] * (not found.is_symlink())
        for program in PROGRAMS.split():
            files += ["--ro-bind", shutil.which(program), f"/usr/bin/{program}"]
        variables = {"HOME": f"/home/{user}", "PATH": f"/home/{user}/.local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        command = [*become, bubblewrap.program(), *fence, *files, "--chdir", variables["HOME"]]
        command += ["sh", "-c", ONLY_LOOPBACK, "sh", "sh", "-ec", line]
        result = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert result.returncode == status, result.stdout[-3000:] + result.stderr[-3000:]
        return result.stdout


def create(file, *options):
    """With this user's caches and models, but a list of servers of the test's own."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "mcp.json").write_text(json.dumps({"mcpServers": SERVERS}))
        for name, own in {"cache": locate().cache, "models": locate().models}.items():
            own.mkdir(parents=True, exist_ok=True)
            Path(home, name).symlink_to(own)
        command = [sys.executable, "-m", "inhouse.runtime", "bundle", "create", file, *options]
        made = subprocess.run(command, env=os.environ | {"INHOUSE_HOME": home}, stderr=subprocess.PIPE, text=True)
        assert made.returncode == 0, made.stderr[-3000:]
        assert set(re.findall("without the text of (.+)'s licence", made.stderr)) <= NO_LICENCE


@pytest.fixture(scope="module")
def far():
    with tempfile.TemporaryDirectory(prefix="inhouse-airgap-") as name:
        (folder := Path(name)).chmod(0o755)
        for place, owner in {"etc": None, "media": None, "opt": "ana", "ana": "ana", "bo": "bo"}.items():
            (folder / place).mkdir()
            if owner and os.geteuid() == 0:
                os.chown(folder / place, USERS[owner], USERS[owner])
        (folder / "etc/passwd").write_text("".join(f"{n}:x:{i}:{i}::/home/{n}:/bin/sh\n" for n, i in USERS.items()))
        (folder / "etc/empty").touch()
        shutil.copytree(TOP / "examples/weather", folder / "media/weather")
        private, public = tiny.key(folder, "maker")
        shutil.copy(public, folder / "media")
        servers = [word for server in SERVERS for word in ("--mcp", server)]
        create(folder / "media/whole", "--model", MODEL, "--sign", private, "--split", "cd", *servers)
        create(folder / "media/update")
        yield FarSide(folder)


@pytest.fixture(scope="module")
def installed(far):
    assert far.run(f"ls -A; command -v python3 rg node || :; ls -d {TOP} {locate().cache} 2>/dev/null || :") == ""
    assert "It is signed by maker." in far.run("sh /media/whole*1 --signers /media/maker.pub")
    far.run(f"cp -R /media/weather . && cd weather && inhouse memory add {shlex.quote(NOTE)}")
    return far


def test_the_docs_check_the_script_before_it_runs(far):
    (lines,) = re.findall(r"```sh\n(tail .*?)```", (TOP / "docs/air-gap.md").read_text(), re.DOTALL)
    lines = lines.replace("inhouse.bundle.001", "/media/whole.001").replace("signer.pub", "/media/maker.pub")
    assert "script_sha256" in far.run(f"cd /tmp\n{lines}")


def test_doctor_finds_all_ready(installed):
    report = json.loads(installed.run("inhouse doctor --json"))
    assert report["engine"]["detail"].startswith("/home/ana/.local/lib/") and MODEL in report["models"]


def test_the_version_is_the_makers(installed):
    assert installed.run("inhouse --version") == f"inhouse {version('inhouse')}\n"


def test_the_servers_start(installed):
    shown = installed.run("cd weather && inhouse mcp list --tools")
    assert "get_current_time" in shown and "read_graph" in shown


def test_a_real_task_with_memory_is_done(installed):
    line = "inhouse run 'A test fails. Fix the bug.' --check 'python3 -m unittest' --yes --json"
    events = installed.run(f"cd weather && {line}")
    assert NOTE in events
    installed.run("cd weather && ~/.local/lib/inhouse/current/python/bin/python3 -m unittest")


def test_the_audit_finds_no_attempt(installed):
    report = json.loads(installed.run("inhouse audit --json"))
    assert report["verdict"] == "passed" and report["attempts"] == [] and report["work"]["notes_recalled"]


def test_the_audit_finds_a_planted_attempt(installed):
    check = shlex.quote(f"(: >/dev/tcp/{NOWHERE}/9); true")
    report = json.loads(installed.run(f"inhouse audit --json --check {check}", status=1))
    assert report["verdict"] == "failed" and [each["target"] for each in report["attempts"]] == [f"{NOWHERE}:9"]


def test_an_update_keeps_all_and_rolls_back(installed):
    state = "cd weather; inhouse memory list; inhouse sessions; ls ~/.local/lib/inhouse/current/models"
    release = "cd -P ~/.local/lib/inhouse/current && pwd"
    before, first = installed.run(state), installed.run(release)
    installed.run("sh /media/update")
    assert installed.run(state) == before and MODEL in before and installed.run(release) != first
    installed.run("inhouse bundle rollback")
    assert installed.run(release) == first


def test_another_user_shares_a_prefix_and_its_models(far):
    far.run("sh /media/whole*1 --prefix /opt/inhouse", opt="--bind")
    report = json.loads(far.run("/opt/inhouse/bin/inhouse doctor --json", user="bo"))
    assert MODEL in report["models"]
    line = "inhouse memory add 'Deploys are on Fridays.'; inhouse memory search 'when do we release' 2>&1"
    found = far.run(f"PATH=/opt/inhouse/bin:$PATH; mkdir work; cd work; {line}", user="bo")
    assert "Fridays" in found and "words alone" not in found
