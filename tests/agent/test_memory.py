import random
from unittest.mock import Mock

import pytest

from inhouse.agent.events import Change, Finished, RunStarted
from inhouse.agent.memory import Memory
from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Usage

TOPICS = ("parser", "logo", "database")


def by_topic(text):
    return [float(topic in text) for topic in TOPICS]


def remember(memory, task, outcome="done", check="passed"):
    start = RunStarted(ascii(task), "2026-03-04T10:00:00+00:00", "/w", task, "make test", "m", True)
    memory.remember(start, Finished(outcome, "", "", check, (Change("parse.py", "modified"),), 1, Usage(), 1))


@pytest.fixture
def memory(tmp_path):
    memory = Memory(tmp_path / "memory", tmp_path / "project", by_topic)
    remember(memory, "Fix the parser")
    return memory


def test_only_a_related_task_in_the_same_project_recalls_an_episode(memory, tmp_path):
    remember(memory, "Redraw the logo", "check_failed", "failed")
    (episode,) = memory.recall("Speed up the parser")
    assert all(fact in episode for fact in ("2026-03-04", "Fix the parser", "check passed", "parse.py"))
    assert "not done" in memory.recall("Centre the logo")[0]
    assert memory.recall("Back up the database") == ()
    other = Memory(memory.root, tmp_path / "other", by_topic)
    remember(other, "Redraw the logo")
    assert other.recall("Speed up the parser") == ()


def test_what_is_recalled_stays_short(memory):
    for number in range(3):
        remember(memory, f"logo {number} caf\udce9\n" * 500)
    recalled = memory.recall("logo caf\udce9")
    assert len(recalled) == 2
    assert len("".join(recalled)) < 700


DAMAGE = {
    "overwritten": lambda data: random.Random(0).randbytes(len(data)),
    "cut short": lambda data: data[: len(data) // 2],
    "its tables spoilt": lambda data: data[:8192] + bytes(len(data) - 8192),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_is_a_problem_that_names_its_folder(memory, damage):
    index = memory.folder / "chroma.sqlite3"
    index.write_bytes(DAMAGE[damage](index.read_bytes()))
    with pytest.raises(Problem, match=memory.folder.name):
        memory.recall("parser")


class PanicException(BaseException):
    """As Chroma's Rust code raises it."""


@pytest.mark.parametrize(("raised", "seen"), [(PanicException, Problem), (KeyboardInterrupt, KeyboardInterrupt)])
def test_a_panic_is_a_problem_but_ctrl_c_is_not(memory, monkeypatch, raised, seen):
    monkeypatch.setattr("chromadb.PersistentClient", Mock(side_effect=raised))
    with pytest.raises(seen):
        memory.recall("parser")
