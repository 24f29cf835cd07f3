"""What the rules deny stays unread: in git's history, and however many files there are."""

from pathlib import Path

import pytest

from inhouse.agent.sandbox import Result
from inhouse.agent.sandbox.tiers import bubblewrap, folding
from tests.trees import commit_all, git

pytestmark = pytest.mark.parametrize("tier", ["bubblewrap", "podman"], indirect=True)
SHOW_ALL = (
    "git log -p --all; git show HEAD:.env; git --no-replace-objects cat-file --batch-all-objects --batch;"
    "git archive HEAD; git stash show -p; git clone -q . /tmp/copy; cat /tmp/copy/.env"
)


def everything_in_git(sandbox, folder="."):
    return sandbox.sh(
        f"cd {folder}; ({SHOW_ALL}) 2>&1 | grep -ao -e 'hush-[0-9]' -e in-the-open | sort -u"
    ).output.split()


@pytest.mark.parametrize("packing", ["true", "git gc -q"])
@pytest.mark.parametrize("folder", [".", "inner"])
def test_a_denied_file_is_not_read_through_git(fenced, root, shell, packing, folder):
    shell(f"mkdir -p {folder}/hr; cd {folder}; echo in-the-open > a; echo hush-1 > .env; echo hush-2 > hr/pay.csv")
    commit_all(root / folder)
    shell(f"cd {folder}; git rm -qr hr; echo hush-3 >> .env; git commit -qam B")
    shell(f"cd {folder}; echo hush-4 > .env; git stash -q; {packing}")
    sandbox = fenced('[[rule]]\ndecision="deny"\npath="**/hr"\n')
    assert everything_in_git(sandbox, folder) == ["in-the-open"]
    assert sandbox.sh(f"cd {folder}; git log -p >/dev/null && git status --short") == Result(0, "")


def test_what_the_user_commits_meanwhile_is_shown_without_what_is_denied(fenced, root, shell):
    commit_all(root)
    sandbox = fenced()
    for number in (1, 2):
        assert sandbox.sh("git rev-list --count HEAD").output == f"{number}\n"
        shell(f"echo in-the-open >> a; echo hush-{number} > .env; git add .; git commit -qm More")
        assert everything_in_git(sandbox) == ["in-the-open"]


def test_a_template_with_the_same_content_stays_readable(fenced, root, shell):
    shell("echo KEY= | tee .env .env.example")
    commit_all(root)
    assert fenced().sh("git show HEAD:.env.example") == Result(0, "KEY=\n")


def test_objects_that_git_cannot_list_are_hidden(fenced, root, shell):
    shell("echo hush-1 > .env")
    commit_all(root)
    blob = git(root, "rev-parse", "HEAD:.env").strip()
    shell("echo '[broken' >> .git/config")
    assert fenced().sh(f"test -e .git/objects/{blob[:2]}/{blob[2:]}").status == 1


@pytest.mark.parametrize("name", ["certs/{}.pem", "certs/{}/key.pem"])
def test_many_denied_files_stay_hidden_and_the_files_beside_them_stay_usable(fenced, root, shell, monkeypatch, name):
    monkeypatch.setattr(bubblewrap, "MAX_HIDDEN", 20)
    for number in range(folding.MANY_FILES + 20):
        (file := root / name.format(number)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("hush")
    shell("echo make > certs/Makefile; ln -s Makefile certs/link; echo a > a")
    sandbox = fenced()
    assert sandbox.sh("grep -rs hush .; echo b >> a; cat a").output == "a\nb\n"
    if Path(name).stem == "{}":
        assert sandbox.sh("echo more >> certs/Makefile; cat certs/link").output == "make\nmore\n"
