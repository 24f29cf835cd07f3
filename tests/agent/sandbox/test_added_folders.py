"""An added folder is worked in as the main one is, with the same rules, safeguards and undo."""

import pytest

from inhouse.agent.sandbox import Sandbox
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_here
from tests.agent.sandbox.acting import MIB, Acting
from tests.trees import commit_all, git, lay, tree

on_bubblewrap = pytest.mark.parametrize("tier", ["bubblewrap"], indirect=True)


@pytest.fixture
def lib(root):
    (folder := root.parent / "my lïb").mkdir()
    lay(folder, {"util.py": "one = 1\n", ".env": "API_TOKEN=hunter2hunter2\n", ".husky/pre-commit": "true\n"})
    return folder


@pytest.fixture
def working(root, lib, tmp_path, environment, variables, table):
    """Starts a session in `root` with `lib` added."""
    made = []

    def working():
        paths = Paths(*(tmp_path / "state",) * 3)
        lay(paths.config, {"permissions.toml": table()})
        made.append(Sandbox(workspace_here(paths, root, [lib]), environment | variables))
        return Acting(made[-1], paths.data, yes=made[-1].tier.name == "landlock")

    yield working
    for sandbox in made:
        sandbox.close()


def test_tools_and_commands_change_it_and_undo_takes_that_back(lib, working):
    before = tree(lib)
    session = working()
    assert "one = 1" in session.call("read", path=f"../{lib.name}/util.py").output
    assert not session.bash(f"cd '{lib}'; echo 'two = 2' >> util.py; mkdir new; touch new/made").error
    assert not session.call("edit", path=f"{lib}/util.py", old="one = 1", new="one = 11").error
    assert not session.call("write", path=f"{lib}/b.txt", content="b\n").error
    assert f"{lib}/util.py:1:one = 11" in session.call("search", pattern="one", path=str(lib)).output
    assert session.call("glob", pattern="new/*", path=f"../{lib.name}").output == f"{lib}/new/made"
    assert session.reported == [f"{lib}/b.txt", f"{lib}/new/made", f"{lib}/util.py"]
    session.undo()
    assert tree(lib) == before


def test_what_lies_beside_it_stays_closed(lib, working):
    lay(lib.parent, {"beside/notes": "mine"})
    (lib / "link").symlink_to(lib.parent / "beside")
    session = working()
    for path in (f"{lib}/link/notes", f"{lib}/../beside/notes"):
        assert "outside the workspace" in session.call("write", path=path, content="x").output
        assert "mine" not in session.bash(f"cat '{path}'; echo x > '{path}'").output
    assert (lib.parent / "beside/notes").read_text() == "mine"


@on_bubblewrap
def test_its_secrets_and_its_own_rules_hold(lib, working):
    rules = '[[rule]]\ndecision = "deny"\npath = "private/"\n'
    lay(lib, {".inhouse/permissions.toml": rules, "private/plan": "hunter2 plan"})
    commit_all(lib)
    session = working()
    for name in (".env", "private/plan"):
        assert session.call("read", path=f"{lib}/{name}").output.startswith("Denied")
        shown = session.bash(f"cd '{lib}'; cat {name} | rev; git show HEAD:{name} | rev").output
        assert "2retnuh" not in shown and "edih selur ehT" in shown
    assert "hunter2" not in session.call("search", pattern="hunter", path=str(lib)).output


def test_its_protected_files_are_neither_changed_nor_made(lib, working):
    git(lib, "init", "-q")
    session = working()
    assert "belongs to git" in session.call("write", path=f"{lib}/.git/hooks/pre-push", content="x").output
    session.bash(f"cd '{lib}'; sed -i s/true/false/ .husky/pre-commit; touch .git/hooks/pre-push; mkdir .claude")
    assert (lib / ".husky/pre-commit").read_text() == "true\n"
    assert not (lib / ".git/hooks/pre-push").exists() and not (lib / ".claude").exists()


@on_bubblewrap
def test_what_undo_does_not_cover_is_read_only_and_sources_beyond_the_cap_on_ignored_data_are_covered(lib, working):
    lay(lib, {"huge": "x" * (MIB + 1)} | {f"src/{number}": "y" * MIB for number in range(3)})
    session = working()
    session.bash(f"cd '{lib}'; rm -r huge src")
    assert [asked.kind for asked in session.asked] == ["irreversible"]
    assert (lib / "huge").exists() and not (lib / "src").exists()
    session.undo()
    assert len(tree(lib / "src")) == 3


@on_bubblewrap
def test_a_commit_in_its_repository_is_reported_and_undone(lib, working):
    commit_all(lib)
    session = working()
    session.bash(f"cd '{lib}'; echo >> util.py; git commit -qam Model")
    assert git(lib, "log", "--format=%s").split() == ["Model", "Start"]
    assert session.changes.git_report()[0].startswith(f"Git in ../{lib.name}: ")
    session.undo()
    assert git(lib, "log", "--format=%s").split() == ["Start"]
