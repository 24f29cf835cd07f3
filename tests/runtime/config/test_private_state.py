import pytest

from inhouse.runtime.config.paths import FOLDERS, locate


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize("was_there", [False, True])
def test_the_usual_folders_are_closed_to_others(tmp_path, monkeypatch, was_there):
    monkeypatch.delenv("INHOUSE_HOME", raising=False)
    for kind in ("CONFIG", "DATA", "CACHE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / kind))
        if was_there:
            (tmp_path / kind / "inhouse").mkdir(parents=True)
            (tmp_path / kind / "inhouse").chmod(0o755)
    paths = locate()
    assert [mode(folder) for folder in (paths.config, paths.data, paths.cache)] == [0o700] * 3


@pytest.mark.parametrize(("holds", "home_mode"), [("sessions", 0o700), ("another-users-files", 0o755)])
def test_a_home_that_is_shared_with_other_things_keeps_its_mode(tmp_path, monkeypatch, holds, home_mode):
    (home := tmp_path / "home").mkdir()
    (home / holds).mkdir()
    home.chmod(0o755)
    monkeypatch.setenv("INHOUSE_HOME", str(home))
    locate()
    assert mode(home) == home_mode
    assert home_mode == 0o700 or {mode(home / name) for name in FOLDERS} == {0o700}
