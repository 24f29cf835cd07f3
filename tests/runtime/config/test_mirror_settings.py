"""Who may name mirrors, and a real install from one in another network namespace."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from inhouse.hardware.errors import UsageProblem
from inhouse.models import offline
from inhouse.runtime.config import settings
from inhouse.runtime.config.rules import workspace_here
from tests.runtime.config import mirror_host

MIRRORS = '[mirrors]\npypi = "https://mirror.test/simple"\n'
LOGINS = '[mirror_logins]\n"mirror.test" = "ana:hush"\n'
TWO_HOSTS = f"""
set -e
ip link set lo up
mkfifo started linked serving
unshare --net sh -c 'echo > started; read _ < linked; ip link set far up
    for address in {mirror_host.MIRROR} {mirror_host.OTHER}; do ip address add $address/24 dev far; done
    exec "$@" > serving' sh "$0" {mirror_host.__file__} &
read _ < started
ip link add name near type veth peer name far netns $!
ip address add 10.0.0.1/24 dev near
ip link set near up
echo > linked
read _ < serving
eval "$1"
"""


@pytest.mark.parametrize(
    ("locks", "own", "is_reached"),
    [
        ("", "offline = true\n" + MIRRORS, True),
        ("offline = true\n" + MIRRORS, LOGINS, True),
        ("offline = true", MIRRORS, False),
        ('offline = true\noffline_allow = ["mirror.test"]', MIRRORS, True),
    ],
)
def test_a_mirror_is_reached_offline_unless_that_would_widen_a_lock(in_process, monkeypatch, locks, own, is_reached):
    (file := in_process.home / "locked.toml").write_text(locks)
    monkeypatch.setattr(settings, "LOCKED", file)
    in_process.paths.settings.write_text(own)
    assert workspace_here(in_process.paths, in_process.project).policy.mirrors.pypi == "https://mirror.test/simple/"
    assert offline.imposed() and offline.is_inside("mirror.test") == is_reached


def test_an_untrusted_project_is_granted_no_host(in_process):
    (in_process.project / ".inhouse").mkdir()
    (in_process.project / ".inhouse/permissions.toml").write_text('[sandbox]\nhosts = ["a.test:443"]')
    assert workspace_here(in_process.paths, in_process.project).policy.sandbox.hosts == ()


def test_a_login_is_neither_shown_nor_recorded(in_process):
    in_process.paths.settings.write_text(MIRRORS + LOGINS)
    loaded = settings.load(in_process.paths.settings)
    assert "hush" not in json.dumps([settings.to_keep(loaded), settings.to_show(loaded), repr(loaded)])


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ('[mirrors]\nnpm = "https://ana:hush@mirror.test/"', "use mirror_logins"),
        ('[mirrors]\nnpm = "mirror.test"', "begins with https://"),
        ('[mirror_logins]\n"https://mirror.test" = "hush"', "only a host's name"),
        ('[mirror_logins]\nlocalhost = "hush"', "this machine's name"),
    ],
)
def test_a_wrong_mirror_is_explained(in_process, text, remedy):
    in_process.paths.settings.write_text(text)
    with pytest.raises(UsageProblem, match=remedy) as raised:
        settings.load(in_process.paths.settings)
    assert "hush" not in str(raised.value)


@pytest.mark.skipif(not shutil.which("ip"), reason="It needs ip, from iproute2.")
def test_a_package_comes_from_the_mirror_while_another_host_stays_unreachable(inhouse, tmp_path):
    inhouse.paths.settings.write_text(
        f'offline = true\n[mirrors]\npypi = "https://{mirror_host.MIRROR}/simple"\nca = "{tmp_path}/ca.crt"\n'
        f'[mirror_logins]\n"{mirror_host.MIRROR}" = "{mirror_host.TOKEN}"\n'
    )
    other = f"curl -sSk https://{mirror_host.OTHER}"
    inside = f"{other}/proxied; {other}/direct --noproxy '*'; python -m pip install -q --no-cache-dir -t . greeter"
    command = f"{sys.executable} -m inhouse.runtime"
    line = (
        f"{other}/outside --noproxy '*'; cd {inhouse.project}; {command} sandbox -- sh -c \"{inside}\"; "
        f"{command} mcp add greeter -- uvx greeter"
    )
    namespaces = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    environment = inhouse.variables() | {"PATH": f"{Path(sys.executable).parent}:{inhouse.environment['PATH']}"}
    words = [*namespaces, "sh", "-c", TWO_HOSTS, sys.executable, line]
    done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (inhouse.project / "greeter.py").exists() and list(inhouse.paths.data.glob("mcp/*/packages/greeter.py"))
    requests = (tmp_path / "requests").read_text().splitlines()
    assert [each for each in requests if mirror_host.OTHER in each] == [f"{mirror_host.OTHER} /outside"]
