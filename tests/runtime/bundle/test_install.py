import os
import shutil
import subprocess

import pytest

from inhouse.hardware import bubblewrap
from inhouse.hardware.errors import Problem
from inhouse.runtime.bundle.manifest import Platform
from inhouse.runtime.bundle.packing import writing
from inhouse.runtime.bundle.releases import Releases
from tests.runtime.bundle import tiny

TOOLS = "head tail cut cat wc uname df mktemp mkdir chmod rm rmdir tar sha256sum getconf ssh-keygen"
MODEL = {"models/m/model.gguf": b"weights" * 20_000}


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "a homé").mkdir()
    return folder


@pytest.fixture
def install(tmp_path, home):
    """With none of the machine's programs but those that the installer may count on."""
    (tools := tmp_path / "tools").mkdir()
    for program in filter(None, map(shutil.which, TOOLS.split())):
        (tools / program.rpartition("/")[2]).symlink_to(program)

    def run(*words, within=()):
        variables = {"HOME": str(home), "PATH": str(tools), "PIP_REQUIRE_VIRTUALENV": "1"}
        return subprocess.run([*within, "/bin/sh", *words], env=variables, capture_output=True, text=True, cwd=tmp_path)

    return run


def said(prefix):
    return subprocess.check_output([prefix / "bin/inhouse"], text=True).strip()


def test_install_update_and_roll_back(tmp_path, home, install):
    prefix, releases = home / ".local", Releases(home / ".local/lib/inhouse")
    first = install(tiny.bundle(tmp_path / "the first", MODEL | {"mcp/clock/x": b""}, split=2**16).name)
    assert first.returncode == 0, first.stderr
    assert "git is missing" in first.stdout and "export PATH=" in first.stdout and said(prefix) == "one"
    with pytest.raises(Problem, match="no earlier release"):
        releases.roll_back()
    weights = (releases.current / "models/m/model.gguf").stat()
    (note := prefix / "share/inhouse/memory/note.md").parent.mkdir(parents=True)
    note.write_text("kept")

    assert "before had clock" in install(tiny.bundle(tmp_path / "second", says="echo two")).stdout
    assert said(prefix) == "two" and os.path.samestat(weights, (releases.current / "models/m/model.gguf").stat())
    for expected in ("one", "two"):
        releases.roll_back()
        assert said(prefix) == expected

    broken = install(tiny.bundle(tmp_path / "broken", says="exit 1"))
    assert broken.returncode == 3 and "does not work on this machine" in broken.stderr and said(prefix) == "two"
    with releases.locked():
        assert "Another installer" in install(tmp_path / "second").stderr
    (releases.root / "releases/killed").mkdir()
    assert install(tiny.bundle(tmp_path / "third", says="echo three")).returncode == 0
    assert said(prefix) == "three" and len(list((releases.root / "releases").iterdir())) == 2
    assert note.read_text() == "kept"


def test_a_prefix_is_open_to_all_users_whatever_the_umask(tmp_path, home, install):
    file, private = tiny.bundle(tmp_path / "b", MODEL), ["/bin/sh", "-c", 'umask 077; exec "$@"', "sh"]
    assert install(file, "--prefix=opt/in house", within=private).returncode == 0
    modes = {path.stat().st_mode & 0o777 for path in (tmp_path / "opt").rglob("*") if not path.is_symlink()}
    assert {mode & 0o666 for mode in modes} == {0o644} and said(tmp_path / "opt/in house") == "one"
    assert not list(home.iterdir())


def cut(file, size):
    file.write_bytes(file.read_bytes()[:size])


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda first: cut(first, 4000), "b.001 is truncated"),
        (lambda first: cut(first.with_suffix(".003"), -1), "b.003 is truncated"),
        (lambda first: first.with_suffix(".002").unlink(), "b.002: missing"),
        (lambda first: tiny.flip(first, b"umask 022"), "install.sh has changed"),
        (lambda first: tiny.flip(first, b"exec /"), "python.tar has changed"),
        (lambda first: tiny.flip(first, b"import main"), "installer.zip has changed"),
        (lambda first: tiny.flip(first.with_suffix(".003"), b"weights"), "models/m/model.gguf has changed"),
    ],
)
def test_damage_is_refused_by_name_and_nothing_changes(tmp_path, home, install, spoil, named):
    spoil(first := tiny.bundle(tmp_path / "b", MODEL, split=2**16))
    result = install(first)
    assert result.returncode == 3 and named in result.stderr and "Traceback" not in result.stderr
    assert not list(home.iterdir())


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"on": Platform("Linux", "riscv64")}, "This bundle is for Linux on riscv64"),
        ({"on": Platform(tiny.HERE.system, tiny.HERE.machine, "2.99")}, "needs glibc 2.99"),
        ({"growth": 2**55}, "MiB free"),
        ({"files": {"../../up": b"x"}}, "../../up is a path that points outside"),
        ({"files": tiny.link("out", "../..")}, "out is a link that points outside"),
        ({"files": {"engines/llama-server/source/x": b""}}, "needs c++ and cmake and make"),
    ],
)
def test_a_bundle_that_does_not_suit_is_refused(tmp_path, home, install, monkeypatch, options, named):
    monkeypatch.setattr(writing, "escapes", lambda _: iter(()))
    result = install(tiny.bundle(tmp_path / "b", **options))
    assert result.returncode == 3 and named in result.stderr and not list(home.iterdir())


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_a_wrong_signer_is_refused(tmp_path, home, install):
    (private, public), (_, other) = tiny.key(tmp_path, "ana"), tiny.key(tmp_path, "bo")
    file = tiny.bundle(tmp_path / "b", key=private)
    assert "wrong signer" in install(file, "--signers", other.name).stderr and not list(home.iterdir())
    assert "signed by ana" in install(file, "--signers", public).stdout


@pytest.mark.parametrize(("mount", "named"), [("noexec", "mounted noexec"), ("size=64k", "MiB free")])
def test_a_disk_that_is_noexec_or_full_is_named(tmp_path, home, install, mount, named):
    own = [bubblewrap.program(), "--unshare-user", "--uid", "0", "--cap-add", "CAP_SYS_ADMIN", "--dev-bind", "/", "/"]
    script = f'{shutil.which("mount")} -t tmpfs -o {mount} tmpfs "$HOME" && exec "$@"'
    result = install(tiny.bundle(tmp_path / "b", MODEL), within=[*own, "/bin/sh", "-c", script, "sh"])
    assert result.returncode == 3 and named in result.stderr


def test_wrong_usage_and_another_inhouse_in_the_way(tmp_path, home, install):
    file = tiny.bundle(tmp_path / "b")
    for words in (["--prefix"], ["--prefix", "a:b"], ["--force"], ["--signers", "absent"]):
        result = install(file, *words)
        assert result.returncode == 2 and "Run: sh FILE" in result.stderr
    (own := home / ".local/bin/inhouse").parent.mkdir(parents=True)
    own.write_text("pip's")
    assert "no bundle installed it" in install(file).stderr and own.read_text() == "pip's"
    assert not (home / ".local/lib").exists()
