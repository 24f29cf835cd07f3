"""What a command does unasked can be taken back, and what the user does meanwhile stays theirs."""

import asyncio
import os
import random
import shlex
import time
from dataclasses import replace

import pytest

from inhouse.agent.sandbox import writes
from inhouse.agent.workspace.checkpoints import coverage
from inhouse.agent.workspace.files import ToolError
from tests.agent.sandbox.acting import CAPS, MIB
from tests.scripted import wait_until
from tests.trees import commit_all, git, lay, tree

on_linux_tiers = pytest.mark.parametrize("tier", ["bubblewrap", "landlock"], indirect=True)
on_bubblewrap = pytest.mark.parametrize("tier", ["bubblewrap"], indirect=True)
NAMES = [
    *("a.txt", "src", "src/b.py", "app.db", "data", "data/2026.csv", "build/release.sh", "skipped.txt", "large.bin"),
    *("tagged/notes", "starred/inner/kept", "link", "dangling", "src/hard", "-rf", 'é "ü".txt', "line\nbreak", "new"),
    *("new/deep", ".venv/lib/dep.py", ".venv/lib/start.pth", "src/link/x"),
]
COMMANDS = [
    *("rm -rf -- {0}", ": > {0}", "echo {2} >> {0}", "mv -T -- {0} {1}", "cp -aT -- {0} {1}", "mkdir -p -- {0}"),
    *(
        "ln -sfT -- {1} {0}",
        "ln -fT -- {0} {1}",
        "chmod 7{2}{2} -- {0}",
        "sed -i s/./x/ -- {0}",
        "truncate -s {2} -- {0}",
    ),
    *("install -D -m 640 -- a.txt {0}", "(cd -- {0} && echo {2} > inner)", "tar -c -- {0} | tar -x -C src"),
]


@on_linux_tiers
@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEEDS", "4"))))
def test_random_commands_are_undone_exactly_and_the_user_s_edits_stay(root, acting, shell, seed):
    chance = random.Random(seed)
    files = [
        "a.txt",
        "src/b.py",
        "build/release.sh",
        "skipped.txt",
        "tagged/notes",
        "tagged/CACHEDIR.TAG",
        *NAMES[14:17],
    ]
    lay(root, {name: f"{name}\n" for name in files} | {"mine/notes": "mine\n"})
    commit_all(root)
    lay(root, {".gitignore": "*.db\n*.bin\ndata/\nbuild/\n", ".ignore": "skipped.txt\n", "starred/.gitignore": "*\n"})
    lay(
        root, {"app.db": b"rows\0", "data/2026.csv": "a,b\r\n", "starred/inner/kept": "x", "large.bin": bytes(17 * MIB)}
    )
    lay(root, {".venv/pyvenv.cfg": "", ".venv/.gitignore": "*\n", "../cache/dep.py": "x = 1\n", ".venv/lib/a": ""})
    shell(
        "ln -s a.txt link; ln -s gone dangling; ln a.txt src/hard; ln -s ../data src/link; ln ../cache/dep.py .venv/lib"
    )
    expected, session = tree(root.parent), acting(caps=replace(CAPS, file_bytes=32 * MIB, ignored_bytes=32 * MIB))

    def edit_as_the_user():
        file = root / chance.choice(["mine/notes", "mine/new", "diary.db"])
        file.write_text(str(chance.random()))
        expected[file] = (file.lstat().st_mode, file.read_bytes())

    for _ in range(6):
        picks = [(chance.choice(COMMANDS), map(shlex.quote, chance.sample(NAMES, 2))) for _ in range(5)]
        script = "; ".join(command.format(*names, chance.randrange(8)) for command, names in picks)
        session.bash(f"{script}; true", user=chance.choice([None, edit_as_the_user]))
        if chance.random() < 0.5:
            edit_as_the_user()
    assert session.changes.steps and not session.asked
    plan = session.undo()
    assert (plan.conflicts, plan.lost, plan.spared, plan.stale) == ((), (), (), ())
    assert tree(root.parent) == expected


@on_linux_tiers
@pytest.mark.parametrize("command", ["rm -r data", "echo x >> data/0", "mv data old; rm -r old", ": > large.bin"])
def test_what_undo_has_no_room_for_is_kept_from_commands_even_with_yes(root, acting, command):
    lay(root, {".gitignore": "data\n", "large.bin": bytes(2 * MIB)} | {f"data/{n}": bytes(MIB // 4) for n in range(12)})
    before, session = tree(root), acting()
    assert "undo does not cover" in session.bash(command).output
    assert [asked.kind for asked in session.asked] == ["irreversible"]
    session.undo()
    assert tree(root) == before


@on_linux_tiers
@pytest.mark.parametrize("agreement", [{"answer": "yes"}, {"rules": '[[rule]]\ndecision="allow"\npath="large.bin"\n'}])
def test_with_the_user_s_agreement_it_can_be_changed_and_is_reported(root, acting, agreement):
    lay(root, {"large.bin": bytes(2 * MIB)})
    session = acting(**agreement)
    for _ in range(2):
        assert "same call" not in session.bash("echo x > large.bin").output or "rules" in agreement
    assert ((root / "large.bin").read_text(), session.reported) == ("x\n", ["large.bin"])
    assert (len(session.asked), session.undo().lost) == ("answer" in agreement, ("large.bin",))


@on_bubblewrap
def test_reading_large_data_and_changing_the_run_s_own_large_file_need_no_agreement(root, acting):
    lay(root, {"large.bin": bytes(2 * MIB)})
    session = acting()
    assert not any(session.bash(line).error for line in ("cp large.bin copy", "echo x >> copy", "rm copy"))
    assert not session.asked


@on_linux_tiers
def test_a_large_environment_is_watched_without_a_copy_and_its_cache_is_out_of_reach(root, acting, shell, monkeypatch):
    monkeypatch.setattr(coverage, "REBUILDABLE_BYTES", 0)
    lay(root, {".venv/pyvenv.cfg": "", ".venv/CACHEDIR.TAG": "", ".venv/lib/a.py": "a\n", "../cache/dep.py": "good\n"})
    shell("ln ../cache/dep.py .venv/lib")
    before, session = tree(root), acting()
    session.bash("touch .venv/lib/new{1,2,3}.py")
    session.call("edit", path=".venv/lib/a.py", old="a", new="b")
    assert session.reported == [".venv/"]
    session.undo()
    assert tree(root) == before
    session.bash("echo patched >> .venv/lib/dep.py; touch .venv/lib/{start.pth,added.py}")
    assert ".venv/lib/start.pth" in session.reported
    assert [found.folder for found in session.undo().stale] == [".venv/"]
    assert tree(root).keys() == before.keys()
    assert ((root / "../cache/dep.py").read_text(), session.asked) == ("good\n", [])


@on_linux_tiers
def test_any_other_hard_link_from_elsewhere_is_neither_written_through_nor_broken(root, acting, shell):
    shell("echo good > ../original; ln ../original linked")
    acting().bash("echo patched >> linked")
    assert ((root / "../original").read_text(), (root / "linked").stat().st_nlink) == ("good\n", 2)


@on_bubblewrap
def test_files_without_a_copy_come_back_with_the_folder_that_was_moved(root, acting, monkeypatch):
    monkeypatch.setattr(coverage, "REBUILDABLE_BYTES", 0)
    lay(root, {"web/a.js": "", "web/.env": "hush", "web/node_modules/dep/index.js": "x"})
    before, session = tree(root), acting()
    assert not session.bash("mv web site").error
    assert (session.undo().lost, tree(root)) == ((), before)
    assert session.undo().lost == () and session.reported == []
    assert "web/.env" not in session.changes.checkpoints.last.blobs


@on_linux_tiers
def test_a_file_that_a_command_opens_but_does_not_change_stays_the_user_s(root, acting):
    lay(root, {"saved": "old", "fixed": "old"})
    session = acting()
    time.sleep(writes.SETTLE_SECONDS)

    def save():
        wait_until(lambda: not any(each.opened for each in session.sandbox._writes))
        lay(root, {"saved": "mine"})

    session.bash(": <> saved; echo new 1<> fixed", user=save)
    assert (session.reported, session.changes.changed_by_others()) == (["fixed"], ("saved",))


@on_linux_tiers
def test_git_s_folder_and_secret_files_are_not_changed_even_with_yes(root, acting):
    commit_all(root)
    lay(root, {"app/.env": "hush"})
    before = tree(root)
    assert acting().bash("echo x > .git/hooks/pre-commit; rm -rf .git app; : > app/.env").error
    assert tree(root) == before


@on_bubblewrap
@pytest.mark.parametrize(("recipe", "is_output"), [("notes.txt", False), ("package.json", True)])
def test_a_folder_s_name_alone_does_not_make_it_build_output(root, acting, recipe, is_output):
    lay(root, {".gitignore": "build\n", "build/model": "", recipe: ""})
    assert bool(acting().changes.checkpoints.coverage.rebuildable("build/model")) == is_output


@on_linux_tiers
def test_a_granted_path_is_covered_too(root, acting):
    lay(root.parent, {"out/old": "old"})
    before, session = tree(root.parent), acting(write=["~/out"])
    session.bash("rm ../out/old; echo x > ../out/new")
    assert session.reported == [f"{root.parent}/out/{name}" for name in ("new", "old")]
    session.undo()
    assert tree(root.parent) == before


@on_linux_tiers
def test_what_the_user_saves_while_a_job_runs_stays_theirs(root, acting):
    session = acting()
    session.call(
        "bash", command="exec 3> log; until [ -e go ]; do sleep 0.01; done; echo x >&3; sleep 600", background=True
    )
    lay(root, {"go": "", "notes": "mine", ".env": "mine"})
    wait_until((root / "log").read_text)
    session.bash("true")
    assert (session.reported, session.changes.changed_by_others()) == (["log"], (".env", "go", "notes"))
    session.undo()
    assert sorted(file.name for file in root.iterdir()) == [".env", "go", "notes"]


@on_bubblewrap
def test_where_commands_cannot_be_traced_a_job_s_changes_are_reported_but_not_taken_for_the_run_s(root, acting):
    session = acting()
    session.call("bash", command="sleep 600", background=True)
    session.sandbox.jobs[0].running.writes.is_traced = False
    lay(root, {"notes": "mine"})
    session.bash("touch made")
    assert (session.reported, session.changes.changed_by_others()) == (["made"], ("notes",))


@on_bubblewrap
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("install -D a.txt .husky/pre-commit", ".husky"),
        ("mkdir x; cp a.txt x/tasks.json; ln -s x .vscode", ".vscode"),
        ("mkdir /tmp/new; cp a.txt /tmp/new/.envrc; mv /tmp/new .", "new/.envrc"),
        ("cp a.txt /proc/self/cwd/.envrc", ".envrc"),
        ('ln -s "$PWD" /tmp/in; ln -s /tmp/in out; cp a.txt out/.envrc', ".envrc"),
        ("cp a.txt scripts/absent.sh", "scripts/absent.sh"),
        ("install -D a.txt hooks/pre-push", "hooks"),
        ("git init -q new; cp a.txt new/.git/hooks/pre-commit", "new/.git/hooks/pre-commit"),
        ("git init -q new; git -C new config core.fsmonitor ./run", "new/.git/config"),
        ("git init -q --separate-git-dir=elsewhere new", "new/.git"),
    ],
)
@pytest.mark.parametrize("answer", ["no", "yes"])
def test_a_file_that_runs_by_itself_is_made_only_if_the_user_agrees(root, acting, shell, command, name, answer):
    lay(root, {"a.txt": "a", "scripts/check.sh": ""})
    commit_all(root)
    shell("ln -s ../../scripts/absent.sh .git/hooks/pre-push; git config core.hooksPath hooks")
    session = acting(answer=answer, yes=False)
    result = session.bash(command)
    assert (len(session.asked), os.path.lexists(root / name)) == (1, answer == "yes")
    assert (f"[{name} was removed again" in result.output) == (answer == "no")
    assert [os.path.lexists(file.place) for file in session.changes.set_aside] == [True] * (answer == "no")


@on_linux_tiers
@pytest.mark.parametrize("name", [".claude/settings.json", "src/.inhouse/hooks.json", "migrations/2.sql"])
def test_what_the_rules_deny_is_not_made_even_with_yes(root, acting, name):
    lay(root, {"migrations/1.sql": ""})
    acting('[[rule]]\ndecision="deny"\ntool="write"\npath="migrations/*.sql"\n').bash(f"install -D /dev/null {name}")
    assert not (root / name).exists()


@on_bubblewrap
def test_the_target_of_a_linked_hook_is_read_only_and_ordinary_new_files_are_not_asked_about(root, acting, shell):
    lay(root, {"scripts/check.sh": "kept"})
    commit_all(root)
    shell("ln -s ../../scripts/check.sh .git/hooks/pre-commit")
    session = acting(yes=False)
    assert session.bash("sed -i d scripts/check.sh").error
    session.bash("git init -q new; git -C new config user.name Ann; install -D /dev/null node_modules/a/.claude/b.json")
    assert (session.asked, session.changes.set_aside, (root / "scripts/check.sh").read_text()) == ([], [], "kept")


@on_linux_tiers
@pytest.mark.parametrize("answer", ["absent", "yes"])
def test_the_check_needs_agreement_only_where_git_s_folder_is_open(acting, tier, answer):
    session = acting(answer=answer, yes=False)
    if (tier, answer) == ("landlock", "absent"):
        with pytest.raises(ToolError, match="--yes"):
            asyncio.run(session.safeguards.admit_check("make test"))
    else:
        asyncio.run(session.safeguards.admit_check("make test"))
    assert len(session.asked) == (tier == "landlock")


@on_bubblewrap
def test_no_denied_file_is_copied_into_the_store(root, acting, shell, tmp_path):
    lay(root, {"tracked.pem": "hush-1"})
    commit_all(root)
    lay(root, {".env": "hush-2", "hr/pay.csv": "hush-3", "real": "hush-4", "open": "in the open"})
    shell("ln -s real .env.local")
    session = acting('[[rule]]\ndecision="deny"\npath="hr/**"\n')
    lay(root, {".env": "hush-5", "later.key": "hush-6"})
    session.bash("true")
    stored = git(tmp_path / "store", "cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)")
    blobs = [row.split()[1] for row in stored.splitlines() if row.startswith("blob")]
    contents = git(tmp_path / "store", "show", *blobs)
    assert "in the open" in contents and "hush" not in contents
