"""Taking steps back."""

import os
import random
import subprocess

import pytest

from inhouse.agent.workspace.undo.patch import net, patch
from tests.trees import commit_all, set_traps, tree

ODD = r"""
printf 'a\r\nb\n\0\377' > binary; printf '$Id$\r\n' > crlf.txt; : > nothing; ln -s ./gone//x/ dangling
printf secret > key; chmod 600 key; mkdir -p locked/in; echo x > locked/in/file; chmod 500 locked/in; ln key hard
echo x > $'line\nbreak "é"'; echo x > $'latin\351'; echo x > ./-rf; echo x > ':(top)x'; mkdir .GIT; echo x > .GIT/config
"""


def patch_of(changes):
    store = changes.checkpoints.store
    return b"".join(patch(net((edit for step in changes.steps for edit in step.edits), store), store))


def test_removing_everything_is_undone_byte_for_byte_and_git_is_never_in_play(root, begin, shell, monkeypatch):
    shell(f"{ODD} echo '* text eol=lf ident filter=trap export-ignore' > .gitattributes; mkdir inner; echo x > inner/x")
    commit_all(root / "inner")
    shell("git init -q; echo x > untracked; mkdir bin")
    sprung = set_traps(root, root.parent)
    shell("cp ../trap bin/git")
    monkeypatch.setenv("HOME", str(root.parent))
    monkeypatch.setenv("GIT_INDEX_FILE", str(root / ".git/index"))
    monkeypatch.setenv("PATH", f"{root}/bin:bin:{os.environ['PATH']}")
    before, changes = tree(root), begin()
    with changes.step("call"):
        shell("chmod -R u+w locked; find . -name .git -prune -o ! -type d -exec rm {} +; rm -r locked bin .GIT")
    assert {path.name for path in root.iterdir()} == {".git", "inner"}
    assert changes.carry_out("undo", changes.plan(changes.steps[0].edits)) == {}
    assert tree(root) == before
    assert not sprung.exists()


@pytest.mark.parametrize("seed", range(3))
def test_any_steps_can_be_undone_together_redone_and_undone_one_by_one(root, changes, by_a_call, undo, seed):
    chance, names = random.Random(seed), ["a.txt", "src", "src/x", "src/x/y", "link", "link/x", "empty", "empty/x"]
    moves = ["rm -r {0}", "mv {0} {1}", "mkdir -p {0}", "echo {2} >> {0}", "ln -sn {1} {0}", "chmod 7{2}{2} {0}"]
    states = [tree(root)]
    while len(states) < 6:
        commands = [chance.choice(moves).format(*chance.sample(names, 2), chance.randrange(8)) for _ in range(4)]
        by_a_call(f"exec 2>&-; set +e; {'; '.join(commands)}; true")
        states += [tree(root)] * (tree(root) != states[-1])
    undo()
    assert tree(root) == states[0]
    undo(len(changes.steps) if states[0] != states[-1] else 0)
    for number in range(5, 0, -1):
        assert tree(root) == states[number]
        undo(number)
    assert tree(root) == states[0]


def test_one_step_goes_and_later_steps_and_the_user_s_edits_stay(root, by_a_call, shell, undo):
    by_a_call(r"seq 20 | sed 's/$/\r/' > list")
    by_a_call("sed -i s/^2.$/two/ list; chmod +x list; touch made")
    by_a_call("sed -i s/^10.$/ten/ list")
    shell("printf mine >> list")
    assert not undo(2).conflicts
    assert (root / "list").read_bytes() == b"".join(b"%d\r\n" % n for n in range(1, 21)).replace(
        b"10\r", b"ten"
    ) + b"mine"
    assert not ((root / "made").exists() or os.access(root / "list", os.X_OK))


def test_the_user_s_edits_between_steps_stay_and_are_not_in_the_diff(root, changes, by_a_call, shell, undo):
    shell("seq 20 > a.txt")
    by_a_call("sed -i 1d a.txt")
    shell("sed -i s/^10$/mine/ a.txt")
    by_a_call("sed -i /20/d a.txt")
    assert [line for line in patch_of(changes).split(b"\n")[3:] if line[:1] in (b"+", b"-")] == [b"-1", b"-20"]
    undo()
    assert (root / "a.txt").read_text() == shell("seq 20 | sed s/^10$/mine/")
    assert not undo().targets


@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [
        ("echo ours > a.txt", "echo mine > a.txt", "a.txt"),
        ("echo ours > a.txt", "rm a.txt", "a.txt"),
        ("echo ours > a.txt", "ln -sf run.log a.txt", "a.txt"),
        (r"printf '\0' >> a.txt", "sed -i 1d a.txt", "a.txt"),
        ("echo ours > new", "echo mine >> new", "new"),
        ("rm a.txt", "echo mine > a.txt", "a.txt"),
    ],
)
def test_a_conflict_is_named_and_overwriting_it_can_be_undone(
    root, changes, by_a_call, shell, undo, ours, theirs, name
):
    original = tree(root)
    by_a_call(ours)
    shell(theirs)
    mine = tree(root)
    assert (undo().conflicts, tree(root)) == ((name,), mine)
    assert (undo(overwrite=True).conflicts, tree(root)) == ((), original)
    undo(len(changes.steps))
    assert tree(root) == mine


@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [
        ("rm a.txt; mkdir a.txt", "touch a.txt/mine", "a.txt"),
        ("rm src/*", "rmdir src; mkdir ../elsewhere; ln -s ../elsewhere src", "src/b c.sh"),
    ],
)
def test_nothing_is_put_where_the_user_s_folder_or_link_now_is(root, by_a_call, shell, undo, ours, theirs, name):
    by_a_call(ours)
    shell(theirs)
    before = tree(root.parent)
    assert (undo(overwrite=True).conflicts, tree(root.parent)) == ((name,), before)


def test_an_edit_that_comes_between_deciding_and_doing_is_kept(root, changes, by_a_call):
    by_a_call("echo ours > a.txt; touch new")
    plan = changes.plan(changes.steps[0].edits)
    (root / "a.txt").write_text("just saved")
    assert changes.carry_out("undo", plan).keys() == {"a.txt"}
    assert ((root / "a.txt").read_text(), (root / "new").exists()) == ("just saved", False)


def test_what_has_no_copy_is_named_and_never_destroyed(root, by_a_call, undo):
    by_a_call("mv run.log moved; head -c 2M /dev/zero > large; mkfifo pipe; rm a.txt")
    plan = undo(overwrite=True)
    assert (plan.lost, plan.spared, list(plan.targets)) == (("run.log",), ("large", "moved", "pipe"), ["a.txt"])
    assert (root / "moved").read_text() == "log\n"


def test_an_ignored_folder_does_not_come_back_as_a_shell(root, begin, shell):
    shell("echo packages > .gitignore; mkdir -p packages/a/b; touch packages/a/b/c; ln -s a packages/link")
    changes = begin(ignored_bytes=0)
    with changes.step("call"):
        shell("rm -r packages")
    plan = changes.plan(changes.steps[0].edits)
    assert (list(plan.targets), plan.lost) == (["packages/"], ("packages/a/b/c",))


def test_hiding_files_from_git_does_not_hide_them_from_undo(root, by_a_call, undo):
    before = tree(root)
    by_a_call("echo '*' > .gitignore; touch src/CACHEDIR.TAG")
    by_a_call("echo x > a.txt; echo x > src/*.sh")
    undo()
    assert tree(root) == before


def test_git_applies_the_patch(root, changes, by_a_call, tmp_path):
    subprocess.run(["cp", "-a", root, tmp_path / "copy"], check=True)
    by_a_call(r"sed -i s/two/2/ a.txt; chmod -x src/*; printf x > $'new\n\"é\" \351'; : > src/nothing; rm .gitignore")
    by_a_call("rm link; echo file > link; ln -s a.txt other; printf ' too' >> src/*.sh; echo x > é")
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch_of(changes), cwd=tmp_path / "copy", check=True)
    assert sorted(tree(tmp_path / "copy").values(), key=repr) == sorted(tree(root).values(), key=repr)
