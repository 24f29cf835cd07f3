"""Shapes, habits and staleness, in whole runs."""

import pytest

from inhouse.agent.events import Replied, ToolFinished
from inhouse.serving.chat import Call
from tests.scripted import call

EDITOR = "str_replace_editor"


@pytest.fixture(autouse=True)
def file(inhouse):
    (inhouse.project / "a.txt").write_text("one\ntwo\n")
    return inhouse.project / "a.txt"


def test_the_model_sees_its_own_calls_and_the_events_have_ours(inhouse, file):
    arguments = {"command": "insert", "path": "a.txt", "new_str": "half", "insert_line": 1}
    run = inhouse("run", "Work.", replies=[call(EDITOR, **arguments), "Done."], tool_shape="swe-agent")
    assert file.read_text() == "one\nhalf\ntwo\n"
    ours = Call("edit", {"path": "a.txt", "old": "", "new": "half", "after_line": 1})
    assert (run.of(Replied)[0].message.calls, run.of(ToolFinished)[0].call) == ((ours,), ours)
    assert run.of(Replied)[0].written == (Call(EDITOR, arguments),)
    assert '"insert_line": 1' in run.prompts[1] and '"name": "edit"' not in run.prompts[1]
    assert run.prompts[1].startswith(run.prompts[0])


def test_the_models_own_command_makes_no_file_stale(inhouse, file):
    replies = [
        call("read", path="a.txt"),
        call("bash", command="sed -i s/one/ONE/ a.txt"),
        call("edit", path="a.txt", old="two", new="TWO"),
        call("bash", command="sed -i s/$/./ a.txt"),
        call("write", path="a.txt", content="three\n"),
        "Done.",
    ]
    run = inhouse("run", "Work.", replies=replies)
    assert [result.error for result in run.of(ToolFinished)] == [False] * 5
    assert file.read_text() == "three\n"


def test_a_script_reads_bare_text_and_may_use_other_names(inhouse):
    code = "print(repr(read('a.txt', line=2)), repr(read('a.txt', 2)))"
    run = inhouse("run", "Work.", replies=[call("script", code=code), "Done."])
    assert run.of(ToolFinished)[0].output == "'two' 'two'"


def test_undo_shows_where_the_file_is_held_open(inhouse, file):
    inhouse("run", "Work.", replies=[call("edit", path="a.txt", old="two", new="three"), "Done."])
    with file.open() as held:
        inhouse("undo")
        assert held.read() == "one\ntwo\n"
