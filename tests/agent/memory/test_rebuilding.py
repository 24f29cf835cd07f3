"""Whatever happens to the index or to a process, no note is lost."""

import contextlib
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from unittest.mock import Mock

import pytest

from inhouse.hardware.errors import Problem
from tests.agent.memory.steps import add, listed, told
from tests.embedding import ByTopic

PARSER = "The parser is generated."
DAMAGE = {
    "lost": lambda data: None,
    "overwritten": lambda data: random.Random(0).randbytes(len(data)),
    "cut short": lambda data: data[: len(data) // 2],
    "its tables spoilt": lambda data: data[:8192] + bytes(max(0, len(data) - 8192)),
}
WRITER = """
import sys
from pathlib import Path
from inhouse.runtime.config import paths, settings
from inhouse.runtime.knowledge import memories
from tests.agent.memory.steps import add, told
from tests.embedding import ByTopic

with memories.opened(paths.locate(), settings.Settings(), Path(sys.argv[1]), ByTopic().embedder) as memory:
    for number in range(int(sys.argv[3])):
        text = add(memory, f"Note W{sys.argv[2]}X{number}").note.text
        assert number % 5 or text in told(memory, text)
        print(text, flush=True)
"""


@pytest.fixture
def index(memory):
    add(memory, PARSER)
    assert told(memory, "grammar") == [PARSER]
    return memory.scopes["project"].files.index.folder


@pytest.mark.parametrize("files", ["ledger.sqlite3", "chroma.sqlite3", "*.bin"])
def test_a_damaged_index_is_rebuilt(memory, index, files):
    for damage in DAMAGE.values():
        for file in list(index.rglob(files)) or pytest.fail("There is no such file."):
            data = damage(file.read_bytes())
            file.unlink() if data is None else file.write_bytes(data)
        assert told(memory, "grammar") == [PARSER]


def test_an_index_with_an_earlier_release_s_terms_is_rebuilt(memory, index):
    add(memory, "数据库连接超时")
    with contextlib.closing(sqlite3.connect(index / "ledger.sqlite3")) as database:
        database.executescript("DELETE FROM words; PRAGMA user_version = 1")
    assert memory.scopes["project"].files.search("超时", 1, by_meaning=False)[0].note.text == "数据库连接超时"
    assert told(memory, "grammar") == [PARSER]


def test_damage_that_leaves_size_and_time_alone_is_mended_too(memory, index):
    file = index / "chroma" / "chroma.sqlite3"
    before = file.stat()
    file.write_bytes(DAMAGE["overwritten"](file.read_bytes()))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert told(memory, "grammar") == [PARSER]


def test_only_a_new_embedder_embeds_the_notes_anew(index, open_memory):
    same, other = ByTopic(), ByTopic("other", size=32)
    assert [told(open_memory(embedder=e.embedder), "grammar") for e in (same, other)] == [[PARSER], [PARSER]]
    assert (same.texts, other.texts) == (["grammar"], [PARSER, "grammar"])


def test_an_index_that_cannot_be_rebuilt_is_a_problem_that_names_it(memory, index):
    shutil.rmtree(index)
    index.write_text("in the way")
    with pytest.raises(Problem, match=index.name):
        memory.search("grammar", 1)


class PanicException(BaseException):
    """As Chroma's Rust code raises it."""


@pytest.mark.parametrize(("raised", "seen"), [(PanicException, Problem), (KeyboardInterrupt, KeyboardInterrupt)])
def test_a_panic_is_a_problem_but_ctrl_c_is_not(memory, index, monkeypatch, raised, seen):
    monkeypatch.setattr("chromadb.PersistentClient", Mock(side_effect=raised))
    with pytest.raises(seen):
        memory.search("grammar", 1)


def test_a_sqlite_too_old_for_chroma_is_named_with_its_remedy(memory, index, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(Problem, match="uv python install"):
        memory.search("grammar", 1)


def test_processes_that_write_at_once_lose_nothing_though_one_is_killed(memory, home, root, pytestconfig):
    options = {"env": os.environ | {"INHOUSE_HOME": str(home)}, "cwd": pytestconfig.rootpath, "text": True}
    victim, *others = [
        subprocess.Popen([sys.executable, "-c", WRITER, root, str(name), str(count)], stdout=subprocess.PIPE, **options)
        for name, count in enumerate([10**6, 10, 10])
    ]
    written = [victim.stdout.readline().strip() for _ in range(5)]
    victim.kill()
    written += [line for writer in (victim, *others) for line in writer.communicate()[0].splitlines()]
    assert [writer.returncode for writer in others] == [0, 0]
    assert set(written) <= set(listed(memory))
    hits = memory.scopes["project"].files.search("unrelated", 100)
    assert sorted(match.note.text for match in hits) == listed(memory)
