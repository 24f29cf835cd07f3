"""--commit and --worktree in the user's repository."""

import pytest

from inhouse.agent.events import RunStarted
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.git import repository, worktree
from inhouse.agent.workspace.git.commit import NotCommitted, commit
from tests.trees import commit_all, git, set_traps, tree

SUBMODULE = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),empty; git commit -qm Submodule"


@pytest.fixture(autouse=True)
def checkout(root, files, monkeypatch):
    monkeypatch.setenv("HOME", str(root.parent))
    commit_all(root)


@pytest.fixture
def commit_of(root, begin, shell):
    def commit_of(command, check="true", folder=root):
        found = repository.find(folder, commits=True)
        changes = begin(Workspace(folder))
        for kind, line in [("call", command), ("check", check)]:
            with changes.step(kind):
                shell(line)
        start = RunStarted("s", "", str(folder), "Do it.", check, "", True, checkout=found)
        return lambda: commit(start, changes, "Do it.")

    return commit_of


def test_only_the_run_s_changes_are_committed_and_only_once(root, shell, commit_of):
    shell("echo x > staged; git add staged; echo x > untracked; echo '# mine' >> .gitignore")
    committing = commit_of("rm a.txt link; mkdir a.txt; touch a.txt/in ':(x' new.log; chmod -x src/*", "touch coverage")
    (root / "a.txt/in").write_text("after the check")
    assert committing().branch == "main"
    shown = git(root, "show", "--format=%an %s", "--name-status", "--no-renames").replace("\t", " ").splitlines()
    assert shown == ["Ann Do it.", "", "A :(x", "D a.txt", "A a.txt/in", "D link", "M src/b c.sh"]
    status = git(root, "status", "--short").splitlines()
    assert status == [" M .gitignore", " M a.txt/in", "A  staged", "?? coverage", "?? untracked"]
    assert committing() is None


def test_a_first_commit_from_a_subfolder(root, shell, commit_of):
    shell("git checkout -q --orphan fresh; git rm -qr --cached .")
    assert commit_of("touch src/new", folder=root / "src")().branch == "fresh"
    assert git(root, "ls-tree", "-r", "--name-only", "HEAD") == "src/new\n"


@pytest.mark.parametrize(
    ("before", "command", "said"),
    [
        ("echo mine >> a.txt", "echo x >> a.txt", "a.txt differed from HEAD"),
        ("echo mine > notes", "echo x >> notes", "notes differed from HEAD"),
        ("cp a.txt ../a; echo mine > a.txt; git add a.txt; cp ../a a.txt", "echo x > a.txt", "staged other changes"),
        ("echo '*.enc filter=crypt' > .gitattributes", "echo x > a.enc", "filter crypt"),
        ("git init -q empty", "touch empty/new", "another repository"),
        ("git rev-parse HEAD > .git/MERGE_HEAD", "touch new", "merge"),
        ("git init -q empty; touch empty/old", "rm empty/old; touch new", "another repository"),
        ("git bisect start", "touch new", "bisect"),
        ("true", "touch new; git switch -qc release", "began on main, but release"),
        ("git switch -q --detach", "touch new; git switch -q main", "but main is checked out"),
        (SUBMODULE, "touch empty/new", "another repository"),
        (SUBMODULE, "rmdir empty; touch empty", "another repository"),
        ("true", "head -c 2M /dev/zero > large", "no copy of large"),
    ],
)
def test_a_commit_that_would_be_more_or_less_than_the_run_s_work_is_refused(
    root, shell, commit_of, before, command, said
):
    shell(before)
    committing, repository_before = commit_of(command), (git(root, "rev-parse", "HEAD"), git(root, "ls-files", "-s"))
    with pytest.raises(NotCommitted, match=said):
        committing()
    assert (git(root, "rev-parse", "HEAD"), git(root, "ls-files", "-s")) == repository_before


def test_a_file_that_the_user_changed_too_is_not_committed(root, begin, shell):
    found, changes = repository.find(root, commits=True), begin()
    with changes.step("call"):
        shell("echo ours >> a.txt")
    shell("echo mine >> a.txt")
    changes.catch_up()
    with pytest.raises(NotCommitted, match=r"someone else changed a\.txt"):
        commit(RunStarted("s", "", str(root), "Do it.", "true", "", True, checkout=found), changes, "Do it.")


@pytest.mark.parametrize(
    "setting",
    [
        "echo '* text=auto' > .gitattributes",
        "echo '*.bat text eol=crlf' > .gitattributes",
        "git config core.autocrlf true",
    ],
)
def test_line_endings_are_converted_as_git_add_would(root, shell, commit_of, setting):
    shell(rf"{setting}; printf 'a\r\n' > old.bat; git add -A; git commit -qm More")
    assert commit_of(r"printf 'b\r\n' | tee -a old.bat new.bat a.txt")()
    assert git(root, "show", "HEAD:old.bat", "HEAD:new.bat", "HEAD:a.txt") == "a\nb\nb\n\ufeffone\r\ntwo\r\nb\r\n"
    assert git(root, "status", "--short") == ""


def test_no_setting_or_attribute_runs_a_program(root, shell, commit_of, tmp_path):
    shell(r"echo '$Id$' > plain; echo x > other; printf 'plain filter=trap ident\nother filter=other' > .gitattributes")
    shell("git add .; git commit -qm More; touch -d tomorrow plain other; git status")  # So that git suspects them.
    sprung = set_traps(root, root.parent)
    commit_of("echo a > new")()
    top = tmp_path.resolve() / "worktree"
    made = worktree.add(repository.find(root, commits=False), root, top, "inhouse/s")
    assert not sprung.exists()
    copied = {path.relative_to(top): facts for path, facts in tree(top).items() if path.name != ".git"}
    assert {"new", "plain", "link", "src/b c.sh"} <= set(map(str, copied))
    assert copied == {name: tree(root)[root / name] for name in copied}
    assert git(top, "branch", "--show-current").strip() == made.branch
    git(root, "hash-object", "plain")
    assert sprung.exists()
