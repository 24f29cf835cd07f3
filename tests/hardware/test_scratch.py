import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from inhouse.hardware import scratch


@pytest.fixture
def prefix(monkeypatch):
    """Of folders whose owners all seem dead, as do those in another process namespace."""
    monkeypatch.setattr(psutil, "pid_exists", lambda pid: False)
    return f"inhouse-test-{uuid.uuid4().hex}-"


def test_a_folder_is_swept_up_only_once_its_owner_holds_it_no_more(prefix):
    with scratch.folder(prefix) as in_use:
        left = Path(tempfile.mkdtemp(prefix=f"{prefix}1-", dir="/tmp"))
        (left / "cache/module").mkdir(parents=True)
        (left / "cache").chmod(0o500)
        with scratch.folder(prefix) as new:
            assert set(scratch.folders(prefix)) == {in_use, new}
    assert scratch.folders(prefix) == []


def test_a_link_under_such_a_name_is_not_followed(prefix, tmp_path):
    (tmp_path / "kept").mkdir(0o500)
    (link := Path(f"/tmp/{prefix}1-a")).symlink_to(tmp_path)
    with scratch.folder(prefix):
        link.unlink()
    assert (tmp_path / "kept").stat().st_mode & 0o777 == 0o500
