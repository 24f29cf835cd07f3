"""The file tools share the sandbox's own /tmp and the granted folders with commands, and reach nothing else."""

import tempfile
from pathlib import Path

import pytest

from tests.trees import lay

pytestmark = pytest.mark.parametrize("tier", ["bubblewrap"], indirect=True)


def test_file_tools_and_commands_share_scratch_files(acting):
    session = acting()
    assert "not the user's" in session.call("write", path="/tmp/scratch/try.sh", content="echo one\n").output
    session.bash("echo 'echo two' >> /tmp/scratch/try.sh")
    assert not session.call("edit", path="/tmp/scratch/try.sh", old="one", new="1").error
    session.bash("sh /tmp/scratch/try.sh > /tmp/out")
    assert session.call("read", path="/tmp/out").output == "1\t1\n2\ttwo"
    assert not session.call("write", path="/tmp/scratch/try.sh", content="true\n").error
    assert not session.reported


def test_the_host_s_files_stay_out_of_reach(acting, root):
    session = acting()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        (file := Path(folder, "file")).write_text("hush")
        session.bash(f"ln -s {file} /tmp/link; ln -s {folder} /tmp/folder; ln -s .. /tmp/up")
        for path in ("/tmp/link", "/tmp/folder/file", "/tmp/up/new", f"/tmp/..{file}", str(root.parent / "new")):
            assert session.call("read", path=path).error
            assert session.call("write", path=path, content="x").error
        assert "does not exist" in session.call("read", path=str(file)).output
        session.call("write", path=str(file), content="x")
        assert file.read_text() == "hush"


def test_rules_hold_for_scratch_files(acting):
    session = acting('[[rule]]\ndecision="deny"\ntool="write"\n')
    assert "Denied" in session.call("write", path="/tmp/a", content="x").output


def test_a_granted_folder_is_read_by_the_rules_and_not_written(acting, root):
    lay(home := root.parent, {"lib/a.rs": "code\n", "lib/key": "hush", "lib/.env": "A=hush", "diary": "hush"})
    (home / "lib/link").symlink_to(home / "diary")
    session = acting('[[rule]]\ndecision="deny"\npath="~/lib/key"\n', read=["~/lib"])
    assert session.call("read", path=f"{home}/lib/a.rs").output == "1\tcode"
    assert all(
        session.call("read", path=f"{home}/{name}").error for name in ("lib/key", "lib/.env", "lib/link", "diary")
    )
    assert session.call("edit", path=f"{home}/lib/a.rs", old="code", new="x").error


def test_a_granted_folder_is_searched_by_the_rules(acting, root):
    secrets = dict.fromkeys(("lib/key", "lib/.env", "lib/src/.env", "lib/secrets/a.rs", "diary"), "code hush\n")
    lay(home := root.parent, {"lib/src/a.rs": "code\n", "lib/b.md": "more code\n", **secrets})
    lib = home / "lib"
    (lib / "link").symlink_to(home / "diary")
    rules = "".join(f'[[rule]]\ndecision="deny"\npath="{path}"\n' for path in ("~/lib/key", "secrets/**"))
    session = acting(rules, read=["~/lib"])
    found = session.call("search", pattern="code", path=str(lib)).output
    assert found == f"{lib}/b.md:1:more code\n{lib}/src/a.rs:1:code\n2 lines match."
    assert session.call("glob", pattern="*", path=f"{home}/lib").output == f"{lib}/b.md\n{lib}/src/a.rs"
    for pattern in ("*.rs", "src/*.rs", "**/*.rs", f"{lib}/**/*.rs", "!*.md"):
        assert session.call("glob", pattern=pattern, path=f"{lib}/").output == f"{lib}/src/a.rs"
    assert session.call("search", pattern="code", path=str(lib), glob="*.rs").output.endswith("1 line matches.")
    for pattern in ("hush", "Hush", "env", "key"):
        assert session.call("search", pattern=pattern, path=str(lib)).output == "No line matches."
    for name in ("lib/link", "lib/.env", "lib/..", "diary"):
        assert session.call("search", pattern="hush", path=f"{home}/{name}").error
    assert "give that as the path" in session.call("glob", pattern=f"{lib}/*.md").output


def test_a_search_of_a_granted_folder_that_is_a_link_gives_names_that_can_be_read(acting, root):
    lay(home := root.parent, {"data/lib/a.rs": "code\n"})
    (home / "lib").symlink_to(home / "data/lib")
    session = acting(read=["~/lib"])
    name = session.call("glob", pattern="*.rs", path=f"{home}/lib").output
    assert session.call("read", path=name).output == "1\tcode"


def test_scratch_files_are_searched(acting):
    session = acting()
    session.bash("mkdir /tmp/scratch; echo code > /tmp/scratch/a.txt")
    assert session.call("search", pattern="code", path="/tmp/scratch").output.startswith("/tmp/scratch/a.txt:1:code")
    assert session.call("glob", pattern="*.txt", path="/tmp/scratch").output == "/tmp/scratch/a.txt"
