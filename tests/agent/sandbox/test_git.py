"""Everyday git in the sandbox: what reaches the real repository, what never does, and taking it back."""

import asyncio
import os
import shutil
import zlib

import pytest

from inhouse.agent.events import RunStarted
from inhouse.agent.workspace.git.commit import NotCommitted, commit
from inhouse.agent.workspace.git.repository import find
from inhouse.agent.workspace.git.state import GitState
from inhouse.agent.workspace.undo.attribution import FOUND_CHECK
from tests.scripted import PATIENCE, wait_until
from tests.trees import commit_all, git, set_traps

STATE = (
    "git for-each-ref; git symbolic-ref -q HEAD || git rev-parse HEAD; git stash list --format='%H %gs';"
    "git ls-files -sv; git status; cat ./*.txt 2>&1 || true"
)
DIVERGED = (
    "git switch -qc side; echo side > a.txt; git commit -qam Side; echo b2 > b.txt; git commit -qam Later;"
    "git switch -q main; echo main > a.txt; git commit -qam Main"
)
STAGE = "git update-index --add --cacheinfo {},$(echo planted | git hash-object -w --stdin),{}"
on_bubblewrap = pytest.mark.parametrize("tier", ["bubblewrap"], indirect=True)


@pytest.fixture(autouse=True)
def repository(root, shell, monkeypatch):
    monkeypatch.setenv("HOME", str(root.parent))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    shell("echo a > a.txt; echo b > b.txt; mkdir src; echo c > src/c; echo waiting > .git-ignored")
    commit_all(root)
    shell("mv .git-ignored .git/info/exclude; git commit -qam Tidy")


def succeeds(session, command):
    result = session.bash(command)
    assert not result.error and "dropped" not in result.output, result.output
    return result.output


def subjects(root, *revisions):
    return git(root, "log", "--format=%s", *revisions).split("\n")[:-1]


def test_everyday_work_reaches_the_repository_and_is_undone(acting, root, shell):
    shell("git branch old; git tag -am V1 v1; git pack-refs --all; echo mine >> b.txt; git add b.txt")
    before = shell(STATE)
    session = acting()
    succeeds(session, "git stash -q && git switch -qc feature && git mv src 'é b' && git commit -qm Moved")
    succeeds(
        session, "git -C 'é b' tag -am V2 v2 && git branch -D old && git tag -d v1 && echo n > n.txt && git add -A"
    )
    assert subjects(root, "feature") == ["Moved", "Tidy", "Start"]
    assert shell("git status -sb; git tag; git stash list --format=%gs; git fsck --no-dangling; git diff-files") == (
        f"## feature\nA  n.txt\nv2\nWIP on main: {shell('git log -1 --format=%h main').strip()} Tidy\n"
    )
    assert session.changes.git_report() == (
        "Git: created the branch feature, the tag v2, deleted the branch old, the tag v1, switched to feature, "
        f"added 1 commit to feature ({git(root, 'rev-parse', 'feature')[:12]}), added 1 stash.",
    )
    session.undo()
    assert shell(STATE) == before
    assert session.changes.git_report() == ()


@on_bubblewrap
@pytest.mark.parametrize(
    ("before", "command"),
    [
        ("true", "git commit -q --amend -m Other"),
        ("echo x > a.txt", "git reset -q --hard HEAD~"),
        ("true", "git checkout -q HEAD~"),
        ("true", "git branch -m main main/renamed"),
        ("true", "git switch -q --orphan fresh"),
        ("true", "echo n > n.txt; git add -N n.txt"),
        ("touch n.txt; git add -N n.txt", "git add n.txt"),
        ("git update-index --split-index", "git rm -q a.txt"),
        ("git update-index --index-version 4", "git rm -q a.txt; git commit -qm Less; git gc -q"),
        (
            "for n in 1 2 3; do echo $n > a.txt; GIT_COMMITTER_DATE=200$n-01-01T0:0 git stash -q; done",
            "git stash drop 1",
        ),
        ("echo 1 > a.txt; git stash -q", "git stash pop"),
        ("git switch -qc other; git switch -q main", "git switch -"),
        (DIVERGED, "git merge side || true"),
        (DIVERGED, "git rebase side || true"),
        (DIVERGED, "git cherry-pick side~ side || true"),
        (f"{DIVERGED}; git rebase side || true", "git rebase --abort"),
        (f"{DIVERGED}; git sparse-checkout set none; git switch -q --orphan empty", "git switch -q side"),
    ],
)
def test_the_repository_is_as_the_command_saw_it_until_undo(acting, shell, before, command):
    shell(before)
    start = shell(STATE)
    session = acting()
    seen = succeeds(session, f"({command}) >/dev/null 2>&1 && ({STATE})")
    assert shell(STATE).strip() == seen != start.strip()
    session.undo()
    assert shell(STATE) == start


@on_bubblewrap
@pytest.mark.parametrize("operation", ["merge side", "rebase side", "cherry-pick side~ side"])
@pytest.mark.parametrize("finisher", ["the same run", "the next run", "the user"])
def test_an_operation_can_be_finished_later(acting, root, shell, operation, finisher):
    shell(DIVERGED)
    session = acting()
    assert "CONFLICT" in session.bash(f"git {operation}").output
    assert f"left a {operation.split()[0]} unfinished" in session.changes.git_report()[0]
    finish = f"echo both > a.txt; git add a.txt; git {operation.split()[0]} --continue"
    if finisher == "the user":
        shell(f"export GIT_EDITOR=true; {finish}")
    else:
        succeeds(session if finisher == "the same run" else acting(), finish)
    assert shell("git status; cat a.txt b.txt") == "On branch main\nnothing to commit, working tree clean\nboth\nb2\n"
    assert {"Main", "Side", "Later"} <= set(subjects(root))


def test_a_rebase_s_commands_run_only_in_the_sandbox(acting, root, shell):
    shell(DIVERGED)
    acting().bash("git rebase --exec 'touch ran' side; echo /evil > $(git rev-parse --git-dir)/rebase-merge/strategy")
    shell("echo both > a.txt; git add a.txt; export GIT_EDITOR=true; git rebase --continue; git rebase --continue")
    assert (subjects(root)[:2], (root / "ran").exists()) == (["Main", "Later"], False)


def test_nothing_that_git_acts_on_reaches_the_repository(acting, root, shell):
    listing = (
        "cd .git; find . -type f -not -path './objects/??/*' | sort; cat config objects/info/* info/* 2>&1 || true"
    )
    before = shell(listing)
    session = acting()
    result = session.bash(
        "git config core.fsmonitor ./run; git replace HEAD HEAD~; git update-ref refs/remotes/origin/main HEAD;"
        "git commit -qm More --allow-empty; cd $(git rev-parse --git-dir); echo x > hooks/pre-commit;"
        "echo '* filter=x' > info/attributes; echo /x >> objects/info/alternates; touch config.worktree shallow;"
        "echo /elsewhere > commondir"
    )
    assert "refs/remotes/origin/main" in result.output and ".git/config" in result.output
    assert (shell(listing), subjects(root)[0]) == (before, "More")


def test_inhouse_runs_none_of_the_repository_s_programs_outside(acting, root, shell):
    sprung = set_traps(root, root.parent)
    session = acting()
    succeeds(
        session, "echo x > a.txt; git stash -q; echo n > n.txt; git add -N n.txt; git switch -qc b; git commit -nqam B"
    )
    session.undo()
    assert not sprung.exists() and git(root, "-c", "core.fsmonitor=", "branch") == "* main\n"


@on_bubblewrap
@pytest.mark.parametrize(
    "ending", ["true", "git commit -qm Planted", "git commit -qm A; git tag t; git reset -q HEAD~"]
)
@pytest.mark.parametrize(
    "planting",
    [
        STAGE.format("100755", "tools/hooks/post-checkout"),
        STAGE.format("100644", ".inhouse/permissions.toml"),
        "git update-index --add --replace --cacheinfo 120000,$(git rev-parse :a.txt),tools",
        "git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:.env),open",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),node_modules/x",
    ],
)
def test_git_is_no_way_to_a_file_that_a_command_may_not_write_or_read(acting, shell, planting, ending):
    shell("mkdir -p tools/hooks; touch tools/hooks/pre-push; git config core.hooksPath tools/hooks; echo hush > .env")
    shell("git add .; git commit -qm More")
    before = shell(STATE)
    session = acting()
    assert "was dropped" in session.bash(f"{planting}; {ending}").output
    assert shell(STATE) == before
    assert succeeds(session, "git log -1 --format=%s; git diff --cached") == "More"
    assert "was dropped" in session.changes.git_report()[0]


@on_bubblewrap
def test_the_user_s_own_protected_and_hidden_files_can_be_committed_around(acting, root, shell):
    shell("echo hush-1 > .env; git add .; git commit -qm Env; echo hush-2 > .env; echo hush-3 > my.key")
    shell("mkdir .vscode; echo {} > .vscode/settings.json")
    session = acting()
    succeeds(session, "echo x > a.txt; git stash -q && git stash pop -q && git add -A && git commit -qm All")
    succeeds(session, "git reset -q --soft HEAD~2 && git commit -qm Squashed")
    assert shell("git status -s; git ls-files -v .env; git show :.env") == " M .env\n?? my.key\nH .env\nhush-1\n"
    assert ".vscode/settings.json" in git(root, "ls-files")
    assert "hush" not in succeeds(session, "git log -p; git cat-file --batch-all-objects --batch | grep -a hush; true")


@on_bubblewrap
def test_a_forged_object_does_not_replace_or_pose_as_a_real_one(acting, root, shell):
    claimed = shell("echo honest | git hash-object --stdin").strip()
    (root / "forged").write_bytes(zlib.compress(b"blob 5\0evil\n"))
    session = acting()
    result = session.bash(
        f"install -D forged .git/objects/{claimed[:2]}/{claimed[2:]};"
        f"git update-index --add --cacheinfo 100644,{claimed},new; git commit -qm Forged"
    )
    assert "was dropped" in result.output and subjects(root)[0] == "Tidy"
    assert shell(f"git fsck --no-dangling; git cat-file -e {claimed} || echo absent") == "absent\n"
    succeeds(session, "git commit -qm Next --allow-empty")


@on_bubblewrap
def test_links_in_the_copy_lead_nowhere(acting, root, shell):
    (outside := root.parent / "outside").mkdir()
    session = acting()
    succeeds(session, f"rm -r .git/logs; ln -s {outside} .git/logs")
    shell("git commit -qm Mine --allow-empty")
    session.bash("true")
    assert list(outside.iterdir()) == []
    assert succeeds(session, "git commit -qm Next --allow-empty; git log -2 --format=%s") == "Next\nMine"


@on_bubblewrap
def test_deleting_the_copy_deletes_nothing_real(acting, shell):
    before = shell(STATE)
    session = acting()
    assert "deleted or broke .git" in session.bash("rm -rf .git; git init -q").output
    assert succeeds(session, STATE) == before.strip() == shell(STATE).strip()


@on_bubblewrap
@pytest.mark.parametrize("user", ["git commit -qm Mine --allow-empty", "git switch -qc mine", "touch .git/index.lock"])
def test_what_the_user_does_meanwhile_is_never_overwritten(acting, root, shell, user):
    states = []
    session = acting()
    result = session.bash(
        "echo x > a.txt; git commit -qam Agent", user=lambda: states.append(shell(f"{user}; {STATE}"))
    )
    assert "was dropped" in result.output and [shell(STATE)] == states
    (root / ".git/index.lock").unlink(missing_ok=True)
    succeeds(session, "git commit -qam Again")
    assert subjects(root)[0] == "Again"
    session.undo()
    assert subjects(root)[0] == ("Mine" if "Mine" in user else "Tidy")


@on_bubblewrap
def test_the_user_and_a_command_can_stage_stash_and_branch_side_by_side(acting, shell):
    session = acting()
    mine = "echo s > src/c; git stash push -qm Mine src; echo x > b.txt; git add b.txt; git branch mine"
    session.bash(
        "echo s > a.txt; git stash -qm Its; echo x > a.txt; git add a.txt; git branch its", user=lambda: shell(mine)
    )
    look = "git status -s; git branch; git stash list --format=%gs | sort"
    both = "M  a.txt\nM  b.txt\n  its\n* main\n  mine\nOn main: Its\nOn main: Mine"
    assert shell(look).strip() == succeeds(session, look) == both
    session.undo()
    assert shell(look) == "M  b.txt\n* main\n  mine\nOn main: Mine\n"


def test_a_job_and_the_commands_beside_it_share_one_repository(acting, root, shell):
    session = acting()
    session.call(
        "bash", command="until [ -e go ]; do sleep 0.01; done; git commit -qm Job --allow-empty", background=True
    )
    shell("git commit -qm Mine --allow-empty")
    succeeds(session, "git commit -qm Command --allow-empty")
    (root / "go").touch()
    wait_until(lambda: session.sandbox.jobs[0].is_over)
    session.changes.catch_up()
    assert subjects(root)[:3] == ["Job", "Command", "Mine"]


@on_bubblewrap
@pytest.mark.parametrize(
    ("command", "later", "conflicts"),
    [
        ("git commit -qam Agent", "git commit -qm Mine --allow-empty", ("the branch main",)),
        ("git switch -qc new", "git commit -qam Mine", ("the branch new",)),
        ("git commit -qam Agent", "git switch -qc mine", ("HEAD",)),
        ("git branch new", "git switch -q new", ("the branch new",)),
        ("git add a.txt", "git commit -qm Mine", ()),
    ],
)
def test_undo_leaves_a_repository_that_the_user_has_built_on(acting, shell, command, later, conflicts):
    session = acting()
    succeeds(session, f"echo x > a.txt; {command}")
    look = "git for-each-ref; git symbolic-ref HEAD; git ls-files -s"
    before = shell(f"{later}; {look}")
    assert session.undo().git_conflicts == conflicts
    assert shell(look) == before


@on_bubblewrap
def test_a_deleted_branch_comes_back_though_git_has_pruned(acting, root, shell):
    shell("git branch old $(git commit-tree -m Only HEAD^{tree})")
    session = acting()
    succeeds(session, "git branch -D old")
    shell("git gc -q --prune=now")
    session.undo()
    assert subjects(root, "old") == ["Only"]


@on_bubblewrap
def test_a_new_attempt_starts_from_the_repository_as_it_was(acting, shell):
    before = shell(STATE)
    session = acting()
    succeeds(session, "git switch -qc try; git commit -qm Try --allow-empty")
    assert session.changes.irreversible() == ()
    session.changes.restore()
    assert succeeds(session, STATE) == shell(STATE).strip() == before.strip()


@on_bubblewrap
@pytest.mark.parametrize("part", ["_write_refs", "_write_stashes"])
def test_a_change_that_was_cut_short_is_undone(acting, shell, monkeypatch, part):
    before = shell(STATE)
    session = acting()

    def die(*_):
        shell("cp -a .git ../at-death")
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit), session.changes.step("call"):
        patch.setattr(GitState, part, die)
        session.sandbox.sh("echo 1 > a.txt; git commit -qam A; echo 2 > a.txt; git stash -q")
    shell("rm -rf .git; mv ../at-death .git")
    assert shell(STATE) != before
    session.undo()
    assert shell(STATE) == before


@on_bubblewrap
@pytest.mark.parametrize(
    "commands",
    [
        ["git switch -qc new; echo 1 > a.txt; git commit -qam One", "echo 2 > a.txt; git add a.txt", "echo 3 > a.txt"],
        ["git switch -q side; echo 3 >> a.txt; touch n; git add -N n", "echo n > n"],
        ["echo 1 > a.txt; touch n; git add .; git commit -qm One", "git checkout -q HEAD~ a.txt; rm n"],
    ],
)
def test_commit_adds_what_the_model_has_left_uncommitted(acting, root, shell, commands):
    shell(DIVERGED)
    before = shell(STATE)
    start = RunStarted("s", "", str(root), "Do it.", "true", "", True, checkout=find(root, commits=True))
    session = acting()
    for command in commands:
        succeeds(session, command)
    made = commit(start, session.changes, "Do it.")
    assert (subjects(root)[0], git(root, "status", "-s")) == ("Do it.", "")
    changes = session.changes
    plan = changes.plan([edit for step in changes.steps for edit in step.edits], [*changes.git_changes, *made.git])
    assert (changes.carry_out("undo", plan), shell(STATE)) == ({}, before)


@on_bubblewrap
def test_commit_keeps_off_the_user_s_branch_though_the_model_committed_there(acting, root, shell):
    start = RunStarted("s", "", str(root), "Do it.", "true", "", True, checkout=find(root, commits=True))
    session = acting()
    shell("git switch -qc release")
    succeeds(session, "git commit -qm One --allow-empty; echo 1 > a.txt")
    with pytest.raises(NotCommitted, match="release is checked out"):
        commit(start, session.changes, "Do it.")


def test_a_linked_worktree_commits_to_its_own_branch_and_no_other_s(acting, root, shell):
    shell("git worktree add -q ../linked")
    session = acting(folder=root.parent / "linked")
    succeeds(session, "echo x > a.txt; git commit -qam Linked; ! git switch main")
    assert "checked out" in session.bash("git update-ref refs/heads/main HEAD").output
    assert (subjects(root, "linked")[0], subjects(root)[0]) == ("Linked", "Tidy")
    assert shell("git status -s; git -C ../linked status -s") == ""


def test_a_workspace_below_the_top_commits_but_plants_nothing_above_it(acting, root):
    session = acting(folder=root / "src")
    succeeds(session, "echo x > c; git commit -qam Below")
    assert "was dropped" in session.bash(f"cd ..; {STAGE.format('100644', 'a.txt')}").output
    assert (subjects(root)[0], git(root, "status", "-s")) == ("Below", "")


def test_a_submodule_and_its_link_are_committed_and_undone(acting, root, shell):
    shell("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Lib")
    shell("git config --global user.name Ann; git config --global user.email ann@example.com")
    before = shell(f"{STATE}; cd lib; {STATE}")
    session = acting()
    succeeds(session, "echo x > lib/a.txt; git -C lib commit -qam Inner")
    succeeds(session, "git add lib; git commit -qm Outer")
    assert (subjects(root / "lib")[0], subjects(root)[0], git(root, "status", "-s")) == ("Inner", "Outer", "")
    session.undo()
    assert shell(f"{STATE}; cd lib; {STATE}") == before


def test_a_new_repository_gets_commits_in_the_user_s_name_without_what_they_ignore(acting, root, shell):
    (root.parent / ".gitconfig").write_text(
        '[user]\nname = Bé \\"B\\" C\nemail = b@c\n[core]\nexcludesFile = ~/ignored\n'
    )
    (root.parent / "ignored").write_text("*.swp\n")
    session = acting()
    succeeds(session, "git init -q new; touch new/a new/a.swp")
    succeeds(session, "cd new; git add -A; git commit -qm First")
    assert git(root / "new", "log", "--format=%an %ae", "--name-only").split() == ["Bé", '"B"', "C", "b@c", "a"]


@on_bubblewrap
def test_a_new_repository_with_a_link_in_it_stays_read_only(acting, root):
    session = acting()
    succeeds(session, f"git init -q new; mkdir new/.git/logs; ln -s {root.parent}/profile new/.git/logs/HEAD")
    assert "has links that lead elsewhere" in session.bash("git -C new commit -qm First --allow-empty").output
    assert not (root.parent / "profile").exists()


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed.")
def test_large_files_go_through_git_lfs(acting, root, shell):
    shell("git lfs install; git lfs track '*.bin'; echo one > a.bin; git add .; git commit -qm Large")
    os.utime(root / "a.bin", (1, 1))
    session = acting()
    looked = asyncio.run(session.sandbox.run(["git", "status", "-s"], PATIENCE, 999, read_only=True))
    assert (looked.status, looked.output) == (0, "")
    assert (
        succeeds(session, "git status -s; echo two > a.bin; git commit -qam Two; git show HEAD~:a.bin | git lfs smudge")
        == "one"
    )
    assert shell("git status -s; git cat-file --filters HEAD:a.bin; git lfs fsck") == "two\nGit LFS fsck OK\n"


def test_what_a_found_check_does_in_git_is_dropped(acting, shell):
    before = shell(STATE)
    session = acting()
    line = "git switch -qc release && echo 2 > a.txt && git commit -qam Release && git tag v2"
    with session.changes.step("check", FOUND_CHECK):
        assert session.sandbox.sh(line).status == 0
    assert succeeds(session, "git tag; git status -sb") == "## main"
    assert shell(STATE) == before
    assert not session.changes.git_report()


def test_new_output_that_git_ignores_is_reported_by_folder_and_undone(acting, root, shell):
    shell("printf 'report\\nnode_modules\\nlock\\n' >> .git/info/exclude; mkdir node_modules; touch node_modules/a.js")
    session = acting()
    succeeds(session, "mkdir -p report/a node_modules/.cache; touch lock report/{1,a/2,a/3} node_modules/.cache/1")
    assert session.reported == ["lock", "node_modules/.cache/", "report/"]
    assert session.changes.has_effect and not session.changes.has_effect_on_sources
    succeeds(session, "mkdir new; touch new/{1,2,3}")
    assert {"new/1", "new/2", "new/3"} < set(session.reported)
    assert session.changes.has_effect_on_sources
    session.undo()
    assert not (root / "report").exists()
