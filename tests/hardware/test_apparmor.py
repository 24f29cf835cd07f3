"""The offer of an AppArmor profile, on a made-up system whose parser only records its arguments."""

import io
import os
import sys

import pytest

from inhouse.hardware import apparmor, bubblewrap


class Typed(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def loaded(tmp_path, install, monkeypatch):
    """Makes a system on which bubblewrap works once a profile is loaded, and gives the parser's record."""
    record = tmp_path / "loaded"
    (profiles := tmp_path / "apparmor d").mkdir()
    (restriction := tmp_path / "restriction").write_text("1\n")
    monkeypatch.setattr(apparmor, "PROFILES", profiles)
    monkeypatch.setattr(apparmor, "RESTRICTION", restriction)
    monkeypatch.setattr(apparmor, "PARSER", install("apparmor_parser", f'echo "$@" > {record}'))
    monkeypatch.setattr(apparmor, "BWRAP", install("bwrap", f"test -e {record}"))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    bubblewrap.require.cache_clear()
    yield record
    bubblewrap.require.cache_clear()


def offered(monkeypatch, answer):
    monkeypatch.setattr(sys, "stdin", answer)
    monkeypatch.setattr(sys, "stderr", shown := Typed())
    bubblewrap.offer_profile()
    return shown.getvalue()


@pytest.mark.parametrize("answer", [Typed("\n"), Typed("no\n"), Typed(""), io.StringIO("y\n")])
def test_nothing_is_installed_without_agreement_at_a_terminal(loaded, monkeypatch, answer):
    assert apparmor.command() in offered(monkeypatch, answer)
    assert not loaded.exists() and not list(apparmor.PROFILES.iterdir())
    with pytest.raises(bubblewrap.NoNamespaces) as raised:
        bubblewrap.require()
    assert apparmor.command() in raised.value.remedy and "sysctl" not in raised.value.remedy


def test_with_agreement_the_profile_is_installed_and_not_offered_again(loaded, monkeypatch):
    (apparmor.PROFILES / "flatpak").write_text("profile flatpak /usr/bin/flatpak {\n  /usr/bin/bwrap ix,\n}\n")
    (apparmor.PROFILES / "bwrap.dpkg-old").write_text("profile bwrap /usr/bin/bwrap {\n}\n")
    offered(monkeypatch, Typed("y\n"))
    file = apparmor.PROFILES / "bwrap-userns-restrict"
    assert (loaded.read_text(), file.read_text()) == (f"--replace {file}\n", apparmor.OWN_PROFILE.read_text())
    bubblewrap.require()
    assert offered(monkeypatch, Typed("y\n")) == ""


@pytest.mark.parametrize(
    "head", ["profile bwrap @{exec_path} {", "profile own /usr/bin/bwrap flags=(a) {", "/bin/bwrap {"]
)
def test_a_profile_that_the_system_has_is_loaded_and_gets_no_rival(loaded, monkeypatch, head):
    (file := apparmor.PROFILES / "theirs").write_text(f"{head}\n}}\n")
    (apparmor.PROFILES / "disable").mkdir()
    (apparmor.PROFILES / "disable/theirs").symlink_to(file)
    offered(monkeypatch, Typed("yes\n"))
    assert loaded.read_text() == f"--replace {file}\n"
    assert sorted(path.name for path in apparmor.PROFILES.rglob("*")) == ["disable", "theirs"]


def test_it_is_not_offered_without_the_restriction(loaded, monkeypatch):
    apparmor.RESTRICTION.write_text("0\n")
    assert offered(monkeypatch, Typed("y\n")) == ""
