import threading

import psutil
import pytest

from inhouse.hardware.errors import Problem
from inhouse.models.fetching.steps import DISK_REMEDY, making, run_step
from tests.models.processes import survivors
from tests.models.recorded_progress import RecordedProgress


def run(script, progress=None):
    run_step("Building", ["sh", "-c", script], progress or RecordedProgress(), "Mend it.")


def test_the_progress_of_make_the_quantiser_and_tqdm_is_read():
    progress = RecordedProgress()
    run(r"printf '[ 10%%] Building\nnoise\n[  1/  4] blk.0\nWriting:  50%%|##\rWriting: 100%%|####'", progress)
    assert (progress.steps, progress.shares) == (["Building"], [0.1, 0.25, 0.5, 1])


def test_a_failure_shows_the_end_of_the_output():
    with pytest.raises(Problem) as raised:
        run(r"echo first; seq 100; printf 'error: \377 is bad\n' >&2; exit 2")
    assert raised.value.cause.startswith("Building failed")
    assert raised.value.cause.endswith("100\n  error: \ufffd is bad")
    assert "first" not in raised.value.cause
    assert raised.value.remedy == "Mend it."


def test_a_job_that_dies_without_a_word_still_says_how():
    with pytest.raises(Problem, match="status -9"):
        run("kill -KILL $$")


def test_a_job_that_fills_the_disk_gets_the_remedy_for_that():
    with pytest.raises(Problem) as raised:
        run("echo 'write error: No space left on device'; exit 1")
    assert raised.value.remedy == DISK_REMEDY


def test_ctrl_c_ends_a_job_and_its_children_and_leaves_no_draft(tmp_path):
    before, started = set(psutil.Process().children(recursive=True)), []

    class Interrupting(RecordedProgress):
        def advance(self, share):
            started.extend(set(psutil.Process().children(recursive=True)) - before)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), making(tmp_path / "engine", RecordedProgress()) as draft:
        # A shell's background job ignores SIGINT.
        run(f"touch {draft}/half; sleep 120 & echo '[ 1%]'; wait", Interrupting())
    assert len(started) == 2
    assert survivors(started) == []
    assert {path.suffix for path in tmp_path.iterdir()} <= {".lock"}


def test_a_folder_appears_whole_and_without_what_a_killed_run_left(tmp_path):
    folder = tmp_path / "engine"
    (tmp_path / ".engine.draft").mkdir()
    (tmp_path / ".engine.draft/stale").touch()
    with making(folder, RecordedProgress()) as draft:
        (draft / "program").touch()
        assert not folder.exists()
    assert [path.name for path in folder.iterdir()] == ["program"]


def test_a_second_maker_waits_and_then_has_nothing_to_do(tmp_path):
    folder, waiting, drafts = tmp_path / "engine", threading.Event(), []

    class Watched(RecordedProgress):
        def note(self, text):
            waiting.set()

    def second():
        with making(folder, Watched()) as draft:
            drafts.append(draft)

    thread = threading.Thread(target=second)
    with making(folder, RecordedProgress()):
        thread.start()
        assert waiting.wait(30)
    thread.join()
    assert drafts == [None]
