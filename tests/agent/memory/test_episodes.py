import os
import time
from dataclasses import replace
from datetime import date, timedelta

import pytest

from inhouse.agent.events import Change, Checked, Finished, RunStarted, ToolFinished
from inhouse.agent.memory.episodes import notes_of
from inhouse.serving.chat import Call, Usage
from tests.agent.memory.steps import add, listed, told

FAILURE = Checked("make test", False, 1, "Traceback\nKeyError: 'E4711'\nRan 3 tests\nFAILED (errors=1)")


def run(root, task, *steps, changed=(), answer="", check="unchecked"):
    start = RunStarted("s1", "2026-03-04T10:00:00+00:00", str(root), task, None, "m", True)
    changes = tuple(Change(path, "modified") for path in changed)
    return notes_of([start, *steps, Finished("done", "", answer, check, changes, 1, Usage(), 1)], root)


def test_an_episode_has_no_answer_and_goes_stale_with_what_was_read(memory, root):
    (root / "g.y").write_text("8080")
    memory.record(
        run(root, "Which port has the parser?", ToolFinished(Call("read", {"path": "g.y"}), ""), answer="8080")
    )
    assert told(memory, "grammar") == ["Which port has the parser?\n\nThat task was done. It changed no file."]
    (root / "g.y").write_text("9090")
    assert told(memory, "grammar") == []


def test_a_failed_check_leaves_a_lesson_that_its_error_finds(memory, root):
    memory.record(run(root, "Fix the parser", FAILURE, changed=["g.y"], check="passed"))
    (root / "g.y").write_text("broken again")
    (lesson,) = told(memory, "What is E4711?")
    assert lesson.endswith("`make test` failed with: KeyError: 'E4711'\nIt passed after changes to g.y.")
    assert told(memory, "What is E4711?", lessons=False) == []


def test_an_episode_is_short_and_leaves_out_what_was_to_be_remembered(root):
    (episode,) = run(root, "Remember that the key is k1. " + "caf\udce9\n" * 500, changed=["a\n" * 500])
    assert ("k1" in episode.text, len(episode.text.encode()) < 420) == (False, True)


def test_episodes_fade_unless_they_are_used_and_facts_stay(memory, root):
    long_ago, store = date.today() - timedelta(100), memory.scopes["project"].files.store
    notes = [*run(root, "Fix the parser"), *run(root, "Draw the logo"), add(memory, "We use Postgres.").note]
    for note in notes:
        store.put(replace(note, date=long_ago))
        os.utime(store.file(note.id), (0, time.time() - 100 * 86400))
    for days_ago in range(90, 0, -1):
        memory.scopes["project"].files.expire(date.today() - timedelta(days_ago))
    memory.used(*memory.find(notes[0].id))
    memory.record(run(root, "Retry"))
    assert [text.split("\n")[0] for text in listed(memory)] == ["Fix the parser", "Retry", "We use Postgres."]


@pytest.mark.parametrize("years", [-50, 1, 50])
@pytest.mark.parametrize("earlier_days", [0, 200])
def test_a_run_with_a_wrong_clock_deletes_no_episode_then_or_later(memory, root, years, earlier_days):
    files = memory.scopes["project"].files
    for days_ago in range(earlier_days, 0, -1):
        files.expire(date.today() - timedelta(days_ago))
    memory.record(run(root, "Fix the parser"))
    wrong = date.today() + timedelta(365 * years)
    files.expire(wrong)
    (misdated,) = run(root, "Draw the logo")
    files.put(replace(misdated, date=wrong))
    os.utime(files.store.file(misdated.id), (0, time.time() + 365 * years * 86400))
    files.expire(date.today() + timedelta(1))
    assert len(listed(memory)) == 2
