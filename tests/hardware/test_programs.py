import os

import pytest

from inhouse.hardware import apparmor, bubblewrap, programs
from inhouse.hardware.errors import Problem


@pytest.mark.parametrize(
    ("installer", "user", "command"),
    [
        ("apt-get", 0, "apt-get update && apt-get install -y g++ ripgrep"),
        ("apt-get", 1000, "sudo apt-get update && sudo apt-get install -y g++ ripgrep"),
        ("dnf", 1000, "sudo dnf install -y gcc-c++ ripgrep"),
        ("zypper", 1000, "sudo zypper install -y gcc-c++ ripgrep"),
        ("pacman", 1000, "sudo pacman -S --needed --noconfirm gcc ripgrep"),
        ("apk", 0, "apk add g++ ripgrep"),
    ],
)
def test_one_command_installs_just_what_is_missing(install, monkeypatch, installer, user, command):
    install(installer)
    install("cmake")
    monkeypatch.setattr(os, "geteuid", lambda: user)
    with pytest.raises(Problem) as raised:
        programs.require("c++", "cmake", "rg", purpose="The job")
    assert raised.value.cause == "The job needs c++ and rg, not found on PATH."
    assert (raised.value.remedy, raised.value.exit_status) == (f"Run: {command}", 3)


@pytest.fixture
def unprobed():
    bubblewrap.require.cache_clear()
    yield
    bubblewrap.require.cache_clear()


def test_a_missing_bubblewrap_is_named_with_its_package(install, unprobed):
    with pytest.raises(Problem, match="install -y bubblewrap"):
        bubblewrap.require()


def test_a_bubblewrap_that_refuses_is_quoted_with_the_remedy(install, unprobed, monkeypatch):
    monkeypatch.setattr(apparmor, "restricts_namespaces", lambda: False)
    install("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    with pytest.raises(Problem, match="uid map: Permission denied") as raised:
        bubblewrap.require()
    assert "Allow unprivileged user namespaces" in raised.value.remedy


def test_a_program_in_the_workspace_is_not_taken_for_the_hosts(tmp_path, monkeypatch):
    for folder in ("project/.venv/bin", "bin"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "tool").touch(0o755)
    monkeypatch.setenv("PATH", f".venv/bin:{tmp_path}/project/.venv/bin:{tmp_path}/bin")
    monkeypatch.chdir(tmp_path / "project")
    assert programs.outside_workspace("tool") == str(tmp_path / "bin/tool")


def test_set_up_on_a_mac_asks_homebrew_for_ripgrep_and_nothing_else(install, monkeypatch, tmp_path):
    monkeypatch.setattr(programs.sys, "platform", "darwin")
    monkeypatch.setattr(os, "geteuid", lambda: 501)
    git = install("git")
    with pytest.raises(SystemExit, match=r"needs rg, .*\nRun: brew install ripgrep$"):
        programs._install()
    install("brew", f'echo "$@" > {tmp_path}/asked; cp {git} {git.with_name("rg")}')
    programs._install()
    assert (tmp_path / "asked").read_text() == "install ripgrep\n"
    assert programs.install_command(["c++", "cmake", "make"]) == "xcode-select --install && brew install cmake"
