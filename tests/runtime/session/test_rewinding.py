"""Going back to an earlier turn, forking, and redoing."""

import asyncio
import shutil
import subprocess

import pytest

from inhouse.agent.user import nobody
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session import history, rewinding, undoing
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from tests.scripted import call


@pytest.fixture
def turn(in_process):
    """Takes a turn that runs a command, in a conversation that is opened anew, and gives the turns up to it."""

    def turn(command, after=None, name="", task="Work"):
        commands = [command] if isinstance(command, str) else command
        in_process.script(*(call("bash", command=each) for each in commands), "Done.")
        paths = in_process.paths
        frontend = Frontend(lambda _: None, nobody, Terminal())
        follows = after[-1] if after else None
        held = Conversation(
            in_process.project, paths, load(paths.settings), frontend, follows=follows, conversation=name
        )
        with asyncio.Runner() as runner:
            runner.run(held.say(task))
            runner.run(held.aclose())
        return held.turns()

    return turn


def contents(inhouse):
    return {file.name: file.read_text().split() for file in inhouse.project.iterdir()}


def test_redo_mirrors_undo_until_the_next_turn(turn, in_process):
    paths = in_process.paths
    turns = turn("echo 2 >> a", turn("echo 1 > a"))
    states = []
    for act in (rewinding.redo_last, *[undoing.undo_last] * 2, *[rewinding.redo_last] * 3, undoing.undo_last):
        states.append((act(paths, turns, print, "").verdict, "".join(contents(in_process).get("a", []))))
    assert [text for _, text in states] == ["12", "1", "", "1", "12", "12", "1"]
    assert [index for index, (verdict, _) in enumerate(states) if verdict == "nothing"] == [0, 5]
    assert rewinding.redo_last(paths, turns, print).summary == "Redone."
    turns = turn("echo 3 > b", turns)
    assert turns[-1].start.undone == ()
    undoing.undo_last(paths, turns, print, "")
    assert rewinding.redo_last(paths, turn("true", turns), print).verdict == "nothing"


def test_redo_keeps_what_the_user_has_written_since(turn, in_process):
    turns = turn("echo agent > a")
    undoing.undo_last(in_process.paths, turns, print, "")
    (in_process.project / "a").write_text("mine\n")
    stopped = rewinding.redo_last(in_process.paths, turns, print)
    assert "/redo overwrite" in stopped.remarks[0] and contents(in_process) == {"a": ["mine"]}
    with pytest.raises(Problem, match="does not take"):
        rewinding.redo_last(in_process.paths, turns, print, "it")
    rewinding.redo_last(in_process.paths, turns, print, "overwrite")
    assert contents(in_process) == {"a": ["agent"]}


@pytest.mark.parametrize(
    ("mine", "how", "left"), [("s/five/5/", "", "one 2 3 4 5"), ("s/1/mine/", "overwrite", "one 2 3 4 five")]
)
def test_a_turn_is_undone_though_the_user_had_edited_its_file(turn, in_process, mine, how, left):
    paths, file = in_process.paths, in_process.project / "a"
    file.write_text("one\n2\n3\n4\nfive\n")
    turns = turn("sed -i s/one/1/ a", turn("echo 1 > b"))
    subprocess.run(["sed", "-i", mine, file], check=True)
    edited = file.read_text()
    for _ in range(2):
        undoing.undo_last(paths, turns, print, how)
        assert history.state(paths, turns[1], turns[1].events()) == "undone"
        assert undoing.undo_last(paths, turns, print, "").files == ("Removed b",)
        assert contents(in_process) == {"a": left.split()} and not undoing.whole_diff(paths, turns, print)
        assert [rewinding.redo_last(paths, turns, print).verdict for _ in range(3)] == ["undone", "undone", "nothing"]
        assert file.read_text() == edited and history.is_in_effect(turns[1].events())


def test_redoing_a_turn_brings_back_all_its_steps_and_redo_does_not_reverse_that(turn, in_process):
    paths = in_process.paths
    first = turn(("echo 1 > a", "echo 2 > b"))
    for step in "21":
        undoing.undo(paths, first[0], print, step)
    turns = turn("true", first)
    assert rewinding.redo(paths, first[0], print).summary == "Redone."
    assert rewinding.redo_last(paths, turns, print).verdict == "nothing"
    assert contents(in_process) == {"a": ["1"], "b": ["2"]}


def test_the_whole_diff_reads_each_log_once(turn, in_process, monkeypatch):
    turns = turn("echo 2 > b", turn("echo 1 > a"))
    read, events = [], history.SessionRecord.events
    monkeypatch.setattr(history.SessionRecord, "events", lambda record: read.append(record) or events(record))
    assert [edit.path for edit in undoing.whole_diff(in_process.paths, turns, print).edits] == ["a", "b"]
    assert read == turns


def test_a_conflict_in_any_turn_leaves_all_files_as_they_were(turn, in_process):
    turns = turn("echo 3 >> b", turn("echo 2 > b", turn("echo 1 > a")))
    (in_process.project / "a").write_text("mine\n")
    assert rewinding.undo_turns(in_process.paths, turns, print).verdict == "stopped"
    assert contents(in_process) == {"a": ["mine"], "b": ["2", "3"]}
    assert rewinding.redo_last(in_process.paths, turns, print).verdict == "nothing"
    assert rewinding.undo_turns(in_process.paths, turns, print, "skip").verdict == "partly"
    assert contents(in_process) == {"a": ["mine"]}


def test_only_turns_with_changes_need_their_checkpoints(turn, in_process):
    turns = turn("true", turn("echo 1 > a"))
    shutil.rmtree(in_process.paths.checkpoints)
    assert rewinding.undo_turns(in_process.paths, turns[1:], print).verdict == "nothing"
    with pytest.raises(Problem, match="no checkpoints"):
        rewinding.undo_turns(in_process.paths, turns, print)


def test_a_fork_has_the_prefix_and_secrets_of_its_origin_and_nothing_of_what_it_left(turn, in_process):
    paths = in_process.paths
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    first = turn("echo 1 > a", task=f"Mind the token {secret}")
    before = in_process.requests[-1]["prompt"]
    original = turn("echo 2 > banana", first, task="Peel the banana")
    rewinding.undo_turns(paths, original[1:], print)
    forked = turn(f"echo {first[0].start.task.split()[-1]} > b", first, "fork", "Peel the fruit")
    prompt = in_process.requests[0]["prompt"]
    assert prompt.startswith(f"{before}Done.") and "banana" not in prompt
    assert contents(in_process) == {"a": ["1"], "b": [secret]}

    again = turn("true", forked, "fork of a fork")
    shutil.rmtree(paths.sessions / "turns")
    assert again[:2] == forked == history.whole(paths, "fork") and forked[0] == first[0]
    assert history.whole(paths, first[0].conversation) == original
    undoing.undo_last(paths, again, print, "")
    undoing.undo_last(paths, again, print, "")
    assert contents(in_process) == {} and history.last_in(paths, in_process.project) == again[-1]
    assert turn("true", again)[-1].start.undone == ("a", "b")
