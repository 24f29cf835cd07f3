"""What a run changed, and putting it back."""

import time

import pytest

from inhouse.agent.events import StepStarted
from inhouse.hardware.errors import Problem
from tests.trees import tree


@pytest.mark.parametrize(
    ("command", "reported"),
    [
        ("echo x > new; rm a.txt; echo x >> run.log", {"new": "added", "a.txt": "deleted", "run.log": "modified"}),
        ("chmod -x src/*", {"src/b c.sh": "modified"}),
        ("cp -p src/*.sh ../t; printf nope > src/*.sh; touch -r ../t src/*.sh", {"src/b c.sh": "modified"}),
        ("ln -sfn run.log link", {"link": "modified"}),
        ("mkdir -p new/deep; touch new/deep/a empty/b", {"new/deep/a": "added", "empty/b": "added"}),
        ("mkdir -p new/deep; rmdir empty", {"new/deep/": "added", "empty/": "deleted"}),
        ("touch a.txt; cp a.txt copy; mv copy a.txt", {}),
        (
            "mkdir __pycache__ cache; touch __pycache__/a.pyc cache/CACHEDIR.TAG cache/data",
            {"__pycache__/": "added", "cache/": "added"},
        ),
    ],
)
def test_real_changes_are_reported(changes, by_a_call, command, reported):
    by_a_call(command)
    assert {change.path: change.kind for change in changes.report()} == reported


def test_only_text_that_has_a_copy_gets_a_diff(changes, by_a_call):
    by_a_call(r"sed -i s/two/2/ a.txt; printf '\0' > binary; echo x >> run.log")
    diffs = {change.path: change.diff.splitlines()[1:] for change in changes.report()}
    assert diffs == {"a.txt": [" one", "-two", "+2"], "binary": [], "run.log": []}


@pytest.mark.parametrize(
    "command",
    [
        "echo x > a.txt; chmod 600 src/*",
        "rm -r src",
        "mkdir -p new/deep; touch new/deep/a empty/b",
        "rm a.txt; mkdir a.txt; touch a.txt/inner",
        "rm -r src; touch src",
        "rm link; rmdir empty; chmod 700 src",
        "rm link; mkdir link",
        "ln -sfn run.log link",
        "ln -sf ../elsewhere/'b c.sh' a.txt",
        "rm -r src; ln -s ../elsewhere src",
    ],
)
def test_restoring_leaves_all_as_it_was_inside_and_out(root, changes, by_a_call, command):
    (root / "../elsewhere").mkdir()
    (root / "../elsewhere/b c.sh").write_text("not ours")
    before = tree(root.parent)
    by_a_call(command)
    assert not changes.irreversible()
    assert changes.restore()
    assert tree(root.parent) == before
    assert changes.report() == ()


def test_restoring_spares_what_the_user_did_meanwhile(root, changes, by_a_call):
    (root / "a.txt").write_text("the user's")
    assert by_a_call("mkdir new; touch new/litter") == ("new/litter",)
    (root / "new/notes").write_text("the user's")
    assert changes.restore() == ("new/litter",)
    assert (root / "a.txt").read_text() == (root / "new/notes").read_text() == "the user's"


def test_what_cannot_be_put_back_is_kept_and_reported(root, changes, by_a_call):
    by_a_call("echo more >> run.log")
    assert changes.restore() == ()
    assert (root / "run.log").read_text() == "log\nmore\n"
    assert [change.path for change in changes.report()] == ["run.log"]


@pytest.mark.parametrize(
    ("command", "at_stake"),
    [
        ("mv run.log moved", ("run.log", "moved")),
        ("head -c 2M /dev/zero > large", ("large",)),
        ("head -c 2M /dev/zero > a.txt", ()),
        ("echo more >> run.log", ("run.log",)),
    ],
)
def test_restoring_is_unsafe_where_an_only_copy_could_go(changes, by_a_call, command, at_stake):
    by_a_call(command)
    assert changes.irreversible() == at_stake


def test_restoring_is_unsafe_where_the_user_edited_the_same_file(root, changes, by_a_call):
    by_a_call("echo ours >> a.txt")
    changes.restore()
    by_a_call("echo ours >> a.txt")
    assert changes.irreversible() == ()
    (root / "a.txt").write_text("the user's")
    assert changes.irreversible() == ("a.txt",)


def test_what_restoring_removes_can_be_had_back(root, changes, by_a_call, undo):
    by_a_call("printf changed > a.txt; printf added > src/new")
    changes.restore()
    undo(2)
    assert [(root / name).read_text() for name in ("a.txt", "src/new")] == ["changed", "added"]


def test_restoring_keeps_the_check_s_output_and_the_user_s_edit_of_other_lines(root, changes, by_a_call):
    by_a_call("seq 9 > a.txt")
    with changes.step("check"):
        (root / "coverage").touch()
        (root / "a.txt").write_text("formatted")
    (root / ".gitignore").write_text("*.log\n\n\nmine\n")
    by_a_call("sed -i 1d .gitignore")
    assert changes.irreversible() == ()
    assert changes.restore() == (".gitignore", "a.txt")
    assert [change.path for change in changes.report()] == ["coverage"]
    assert (root / ".gitignore").read_text() == "*.log\n\n\nmine\n"


def test_a_write_without_effect_counts_as_a_write_but_is_no_step(changes, by_a_call):
    assert by_a_call("sed -i s/absent// a.txt; ln -sfn a.txt link") == ("a.txt",)
    assert (changes.steps, changes.touched) == ([], ("a.txt",))


def test_the_aids_see_small_sources_shallow_ones_first(changes):
    assert changes.originals == [".gitignore", "a.txt", "src/b c.sh"]


def test_equal_contents_have_an_equal_state(changes, by_a_call):
    states = [changes.state()]
    for command in ("sed -i s/one/1/ a.txt", "sed -i s/1/one/ a.txt", "sed -i s/one/1/ a.txt"):
        by_a_call(command)
        states.append(changes.state())
    assert states[0] == states[2] != states[1] == states[3]


def test_a_later_attempt_starts_from_the_ignored_data_as_it_was(root, files, begin, shell):
    changes = begin()
    with changes.step("call"):
        shell(": > run.log")
    assert (changes.irreversible(), changes.restore(), (root / "run.log").read_text()) == ((), ("run.log",), "log\n")


@pytest.mark.parametrize("move", ['mv "$PWD" ../moved', 'rm -r "$PWD"', 'mv "$PWD" ../moved; mkdir "$PWD"'])
def test_a_workspace_that_is_gone_is_not_taken_for_deleted_files(changes, by_a_call, move):
    by_a_call("echo x > a.txt")
    with pytest.raises(Problem, match="moved or deleted"):
        by_a_call(move)
    assert [(change.path, change.kind) for change in changes.report()] == [("./", "modified"), ("a.txt", "modified")]


def test_an_environment_that_an_old_checkpoint_lacks_is_not_taken_for_a_killed_step_s_work(changes, shell):
    shell("mkdir .venv; touch .venv/{CACHEDIR.TAG,pyvenv.cfg,dep.py,start.pth} made")
    changes.finish_killed(StepStarted("call", "", at=time.time() + 60), died=time.time() + 120)
    assert [change.path for change in changes.report()] == ["made"]
