import shutil
import subprocess
import sys

import pytest

from inhouse.hardware.probes import compiler


def test_a_missing_compiler_and_missing_headers_are_named(install, monkeypatch, tmp_path):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(compiler.sysconfig, "get_path", lambda *_: tmp_path)
    assert compiler.missing() == ("gcc", "Python.h")
    install("clang")
    (tmp_path / "Python.h").touch()
    assert compiler.missing() == ()


@pytest.mark.skipif(not shutil.which("gcc"), reason="There is no gcc.")
def test_the_real_compiler_succeeds_just_if_nothing_is_missing():
    trial = subprocess.run([sys.executable, "-I", compiler.__file__])
    assert bool(trial.returncode) == bool(compiler.missing())
