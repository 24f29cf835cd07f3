"""Memory with the daemon's side of it in this process: real Chroma, kept open, and a real watch."""

import contextlib
import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from inhouse.agent.memory.providers.note_store import NoteStore
from inhouse.agent.retrieval import chroma
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon import watch
from inhouse.runtime.daemon.indexes import Indexes
from inhouse.runtime.knowledge import memories
from inhouse.runtime.knowledge.embedding import stored_embedder
from tests.agent.memory.steps import add, told
from tests.embedding import ByTopic
from tests.models.recorded_progress import RecordedProgress
from tests.scripted import wait_until

PARSER, LOGO = "The parser is generated.", "The logo is blue."


@pytest.fixture
def indexes():
    with contextlib.closing(Indexes()) as indexes:
        yield indexes


@pytest.fixture
def pair(inhouse, indexes):
    """One memory, as a command with the daemon and one without it see it."""
    cold = ByTopic().embedder
    warm = replace(cold, nearest=indexes.nearest, mark=lambda folder: indexes.mark(folder.resolve()))
    with contextlib.ExitStack() as stack:
        both = [
            stack.enter_context(memories.opened(inhouse.paths, Settings(), inhouse.project, e)) for e in (warm, cold)
        ]
        add(both[0], PARSER)
        assert [told(both[0], "grammar") for _ in range(2)] == [[PARSER]] * 2
        yield both


def test_a_search_opens_nothing_and_looks_at_no_file_unless_it_cannot_watch(pair, indexes, monkeypatch):
    monkeypatch.setattr(chroma, "open_collection", Mock(side_effect=AssertionError))
    looks, stamps = [], NoteStore.stamps
    monkeypatch.setattr(NoteStore, "stamps", lambda store: looks.append(store) or stamps(store))
    assert (told(pair[0], "grammar"), looks) == ([PARSER], [])
    monkeypatch.setattr(watch, "LOCAL", ())
    (pair[0].scopes["project"].files.store.folder / "logo.md").write_text(LOGO)
    for _ in range(3):
        looks.clear()
        assert (told(pair[0], "picture"), bool(looks)) == ([LOGO], True)


def test_each_edit_by_hand_is_followed_at_once(pair):
    memory, folder = pair[0], pair[0].scopes["project"].files.store.folder
    note = folder / "new" / "deep" / "note.md"
    edits = [
        (lambda: note.parent.mkdir(parents=True), []),
        (lambda: note.write_text(LOGO), [LOGO]),
        (lambda: note.write_text("The logo is pink."), ["The logo is pink."]),
        (lambda: folder.rename(folder.with_name("aside")), []),
        (lambda: shutil.copytree(folder.with_name("aside"), folder), ["The logo is pink."]),
        (lambda: shutil.rmtree(memory.scopes["project"].files.index.folder), ["The logo is pink."]),
        (note.unlink, []),
    ]
    for edit, found in edits:
        edit()
        assert [told(memory, "picture") for _ in range(3)] == [found] * 3


def test_an_index_that_is_erased_is_let_go_and_made_again(pair, indexes):
    warm, cold = pair
    cold.forget(add(cold, LOGO).note.id)
    indexes.sweep()
    folder = str(warm.scopes["project"].files.index.folder)
    wait_until(lambda: not any(folder in os.path.realpath(link) for link in list(Path("/proc/self/fd").iterdir())))
    assert (told(warm, "picture"), told(warm, "grammar")) == ([], [PARSER])


def test_closing_chroma_changes_none_of_its_files(pair, indexes):
    """The daemon does so without the index's lock."""
    folder = pair[0].scopes["project"].files.index.folder / "chroma"
    before = chroma.fingerprint(folder)
    indexes.close()
    wait_until(lambda: not [file for file in psutil.Process().open_files() if str(folder) in file.path])
    assert chroma.fingerprint(folder) == before


def test_an_embedder_that_the_daemon_cannot_load_is_one_warning(inhouse):
    progress = RecordedProgress()
    assert stored_embedder(inhouse.paths, Settings(embedder=inhouse.project), progress) is None
    (note,) = progress.notes
    assert ("cannot be loaded" in note, "must hold a model.onnx" in note) == (True, True)
