"""What a run changed, and putting it back."""

import asyncio
import subprocess

import pytest

from inhouse.agent.changes import Changes
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace import Workspace

FILES = {"a.txt": b"\xef\xbb\xbfone\r\ntwo\r\n", "src/b c.sh": b"true", ".gitignore": b"*.log\n", "run.log": b"log\n"}


@pytest.fixture
def changes(root, environment, tmp_path):
    for name, data in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(data)
    (root / "src/b c.sh").chmod(0o755)
    (root / "empty").mkdir()
    (root / "link").symlink_to("a.txt")
    workspace = Workspace(root)
    return Changes(workspace, asyncio.run(source_files(Sandbox(workspace, environment))), tmp_path / "attic")


@pytest.fixture
def by_a_call(root, changes):
    def by_a_call(command):
        changes.before_call()
        subprocess.run(["bash", "-ec", command], cwd=root, check=True)
        return changes.after_call()

    return by_a_call


def tree(root):
    def content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path: (path.lstat().st_mode, content(path)) for path in root.rglob("*")}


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
        ("mkdir __pycache__ cache; touch __pycache__/a.pyc cache/CACHEDIR.TAG cache/data", {}),
    ],
)
def test_real_changes_are_reported(changes, by_a_call, command, reported):
    by_a_call(command)
    assert {change.path: change.kind for change in changes.report()} == reported


def test_only_text_that_git_would_track_gets_a_diff(changes, by_a_call):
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
    assert changes.restore("first")
    assert tree(root.parent) == before
    assert changes.report() == ()


def test_restoring_spares_what_the_user_did_meanwhile(root, changes, by_a_call):
    (root / "a.txt").write_text("the user's")
    assert by_a_call("mkdir new; touch new/litter") == ("new/litter",)
    (root / "new/notes").write_text("the user's")
    assert changes.restore("first") == ("new/litter",)
    assert (root / "a.txt").read_text() == (root / "new/notes").read_text() == "the user's"


def test_what_cannot_be_put_back_is_kept_and_reported(root, changes, by_a_call):
    by_a_call("echo more >> run.log")
    assert changes.restore("first") == ()
    assert (root / "run.log").read_text() == "log\nmore\n"
    assert [change.path for change in changes.report()] == ["run.log"]


@pytest.mark.parametrize(
    ("command", "at_stake"),
    [("mv run.log moved", ("run.log",)), ("head -c 2M /dev/zero > a.txt", ("a.txt",)), ("echo more >> run.log", ())],
)
def test_restoring_is_unsafe_where_an_only_copy_could_go(changes, by_a_call, command, at_stake):
    by_a_call(command)
    assert changes.irreversible() == at_stake


def test_restoring_is_unsafe_where_the_user_edited_the_same_file(root, changes, by_a_call):
    by_a_call("echo ours >> a.txt")
    changes.restore("first")
    by_a_call("echo ours >> a.txt")
    assert changes.irreversible() == ()
    (root / "a.txt").write_text("the user's")
    assert changes.irreversible() == ("a.txt",)


def test_what_restoring_removes_is_kept_in_the_attic(changes, by_a_call, tmp_path):
    by_a_call("printf changed > a.txt; printf added > src/new")
    changes.restore("first")
    assert [(tmp_path / "attic/first" / name).read_text() for name in ("a.txt", "src/new")] == ["changed", "added"]


def test_equal_contents_have_an_equal_state(changes, by_a_call):
    states = [changes.state()]
    for command in ("sed -i s/one/1/ a.txt", "sed -i s/1/one/ a.txt", "sed -i s/one/1/ a.txt"):
        by_a_call(command)
        states.append(changes.state())
    assert states[0] == states[2] != states[1] == states[3]
