"""What checkpoints hold, what they cost, and how the store stays small."""

import random
import shutil
from pathlib import Path

import pytest

from inhouse.agent.workspace.checkpoints import recorder as taking
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.locks import Locks
from inhouse.hardware.errors import Problem
from tests.trees import tree

NOISE = random.Random(0).randbytes


def test_a_checkpoint_reads_back(changes, by_a_call):
    by_a_call(r"rm -r src; echo x > $'latin\351'; echo x >> run.log")
    checkpoints = changes.checkpoints
    assert [checkpoints.store.load(one.id) for one in (checkpoints.start, checkpoints.last)] == [
        checkpoints.start,
        checkpoints.last,
    ]


def test_only_what_has_changed_is_read_even_by_a_later_session(root, files, begin, monkeypatch):
    monkeypatch.setattr(taking, "CLOCK_TICK", 0)
    begin()
    read, content_of = [], taking.content_of
    monkeypatch.setattr(
        taking, "content_of", lambda root, name, *rest: read.append(name) or content_of(root, name, *rest)
    )
    (root / "a.txt").write_text("new")
    checkpoints = begin().checkpoints
    assert (checkpoints.take(), read) == ([], ["a.txt"])


def test_a_change_within_one_tick_of_a_coarse_clock_is_seen(root, files, begin, monkeypatch):
    monkeypatch.setattr(taking, "CLOCK_TICK", 10**15)
    changes = begin()
    stamps = dict(changes.checkpoints.last.stamps)
    monkeypatch.setattr(taking.Scanner, "stamps", lambda *_: stamps)
    (root / "src/b c.sh").write_text("fake")
    assert changes.checkpoints.take() == ["src/b c.sh"]


def test_a_later_session_follows_what_git_ignores_by_then(root, changes, begin):
    (root / ".gitignore").write_text("a.txt\n")
    assert begin(ignored_bytes=0).checkpoints.start.blobs.keys() == {".gitignore", "run.log", "link", "src/b c.sh"}


def test_a_store_inside_the_workspace_skips_itself_and_stays_under_its_cap(root, begin):
    for number in range(1, 9):
        (root / f"file{number}").write_bytes(NOISE(number * 50_000))
    changes = begin(Workspace(root, (root / "state",)), root / "state", store_bytes=2**20)
    checkpoints = changes.checkpoints
    assert sorted(checkpoints.uncovered) == ["file4", "file5", "file6", "file7", "file8"]
    for _ in range(4):
        with changes.step("call"):
            (root / "file3").write_bytes(NOISE(200_000))
    assert [step.edits[0].after.is_kept for step in changes.steps] == [True, True, False, False]
    assert all(name.startswith("file") for name in checkpoints.last.stamps)
    assert checkpoints.store.size() <= 2**20


def test_pruning_drops_the_oldest_sessions_but_none_in_use(root, begin, tmp_path):
    sessions = []
    with Locks(tmp_path / "locks").held("session-0"):
        for _ in range(6):
            (root / "file").write_bytes(data := NOISE(200_000))
            sessions.append((begin(store_bytes=1_400_000).checkpoints.start, data))
    store = begin().checkpoints.store
    assert [store.has(f"session-{number}") for number in range(6)] == [True, False, False, True, True, True]
    assert store.size() < 900_000
    for start, data in (sessions[0], *sessions[3:]):
        assert list(store.contents([store.load(start.id).blobs["file"]])) == [data]


def test_a_damaged_store_stops_a_change_before_it_is_made(root, changes, tmp_path):
    shutil.rmtree(tmp_path / "store/objects")
    (root / "mine").touch()
    with pytest.raises(Problem, match="delete"), changes.step("call"):
        (root / "made").touch()
    assert not (root / "made").exists()


def flip_a_byte(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b""), flip_a_byte])
@pytest.mark.parametrize(("count", "pattern"), [(3, "??/*"), (150, "pack/*.pack"), (150, "pack/*.idx")])
def test_damage_is_repaired_before_a_later_session_relies_on_the_store(
    root, begin, tmp_path, monkeypatch, damage, count, pattern
):
    monkeypatch.setattr(taking, "CLOCK_TICK", 0)
    for number in range(count):
        (root / str(number)).write_bytes(NOISE(50))
    before = tree(root)
    begin(), begin()
    files = list((tmp_path / "store/objects").glob(pattern))
    for file in random.Random(0).sample(files, len(files) // 2 + 1):
        file.chmod(0o600)
        damage(file)
    changes = begin()
    with changes.step("call"):
        for file in root.iterdir():
            file.unlink()
    assert changes.restore() and tree(root) == before
    changes.checkpoints.store.prune(0)


def test_a_content_that_damage_has_taken_is_named_and_the_rest_comes_back(root, changes, by_a_call, undo, tmp_path):
    by_a_call("echo x | tee a.txt src/*")
    blob = changes.checkpoints.start.blobs["a.txt"]
    (tmp_path / "store/objects" / blob[:2] / blob[2:]).unlink()
    assert (undo().lost, (root / "src/b c.sh").read_text(), (root / "a.txt").read_text()) == (("a.txt",), "true", "x\n")


def test_a_step_that_cannot_be_stored_is_still_reported(root, changes, tmp_path):
    with pytest.raises(Problem), changes.step("call"):
        (root / "a.txt").write_text("changed")
        shutil.rmtree(tmp_path / "store/objects")
    assert [(change.path, change.kind) for change in changes.report()] == [("a.txt", "modified")]


@pytest.mark.parametrize(("other", "waits"), [("a", True), ("a/b", True), ("a/b/c", True), ("a/d", False)])
def test_one_run_at_a_time_works_in_a_folder_or_above_or_below_it(tmp_path, other, waits):
    def refuse():
        raise InterruptedError

    locks = Locks(tmp_path)
    with locks.working_in([tmp_path / "a/b"], refuse):
        try:
            with locks.working_in([tmp_path / other], refuse):
                assert not waits
        except InterruptedError:
            assert waits


def test_a_dropped_session_leaves_no_files_and_others_keep_theirs(changes):
    store = changes.checkpoints.store
    for session in ("dropped", "kept"):
        for file in (store.step_log(session), store.aside(session) / ".envrc"):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
    store.drop("dropped")
    assert not list(store.folder.rglob("dropped*"))
    assert store.step_log("kept").exists() and (store.aside("kept") / ".envrc").exists()
