import os
import tempfile
import uuid
from pathlib import Path

import pytest

from inhouse.hardware import scratch


@pytest.fixture
def prefix():
    return f"inhouse-test-{uuid.uuid4().hex}-"


def test_a_folder_is_swept_up_only_once_its_owner_holds_it_no_more(prefix):
    with scratch.folder(prefix) as in_use:
        left = Path(tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}-", dir="/tmp"))  # Its pid is in use again.
        (left / "cache/module").mkdir(parents=True)
        (left / "cache").chmod(0o500)
        with scratch.folder(prefix) as new:
            assert set(scratch.folders(prefix)) == {in_use, new}
    assert scratch.folders(prefix) == []


def test_a_link_under_such_a_name_is_not_followed(prefix, tmp_path):
    (tmp_path / "kept").mkdir(0o500)
    (link := Path(f"/tmp/{prefix}1-abcdefgh")).symlink_to(tmp_path)
    with scratch.folder(prefix):
        link.unlink()
    assert (tmp_path / "kept").stat().st_mode & 0o777 == 0o500


def test_a_folder_that_only_has_a_similar_name_is_left(prefix):
    (mine := Path(f"/tmp/{prefix}2026-01-02")).mkdir()
    with scratch.folder(prefix):
        mine.rmdir()


def test_a_new_folder_that_is_swept_up_before_it_is_held_is_made_again(prefix, monkeypatch):
    def make_and_lose(**options):
        monkeypatch.undo()
        lost = tempfile.mkdtemp(**options)
        with scratch.folder(prefix):
            return lost

    monkeypatch.setattr(tempfile, "mkdtemp", make_and_lose)
    with scratch.folder(prefix) as made:
        assert scratch.folders(prefix) == [made]
