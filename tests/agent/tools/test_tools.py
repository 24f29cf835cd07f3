"""read, search, write and bash. Results are cut at 400 characters here."""

import os
import re
from pathlib import Path

import pytest

from inhouse.agent.workspace import disk
from inhouse.hardware.errors import Problem


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (b"\xef\xbb\xbfa\r\n\tb\r\n", "a\n\tb"),
        ("é\n\nlast".encode(), "é\n\nlast"),
        (b"caf\xe9\n", "caf?"),
        (b"", "my file is empty."),
    ],
)
def test_read_shows_plain_lines_to_a_script_or_a_small_model(use, root, data, shown):
    (root / "my file").write_bytes(data)
    assert use("read", path="my file", plain_results=True) == (shown, False)


def test_read_lists_a_folder(use, root):
    (root / "src").mkdir()
    (root / "a.txt").touch()
    assert use("read", path=".") == ("a.txt\nsrc/", False)


def test_following_read_s_hints_shows_each_line_of_a_long_file_once(use, root):
    lines = [f"line number {number}" for number in range(100)]
    (root / "long").write_text("\n".join(lines))
    pages = [use("read", path="long")[0]]
    while more := re.search(r"\n\[.*from line (\d+)\.\]$", pages[-1]):
        pages[-1:] = pages[-1][: more.start()], use("read", path="long", offset=int(more[1]))[0]
    assert len(pages) > 1
    assert "\n".join(pages).splitlines() == [f"{number}\t{line}" for number, line in enumerate(lines, 1)]


@pytest.mark.parametrize(
    ("pattern", "path", "found"),
    [
        ("port$", ".", ".conf:1:PORT\nmy src/é.txt:2:the port\n2 lines match."),
        ("PORT", ".", ".conf:1:PORT\n1 line matches."),
        ("port", "my src", "my src/é.txt:2:the port\n1 line matches."),
        ("port", "build.log", "build.log:1:port\n1 line matches."),
        ("--flag", "-dash", "-dash:1:--flag\n1 line matches."),
        ("absent", ".", "No line matches."),
        ("port", "empty", "No line matches."),
    ],
)
def test_search_counts_matches_outside_git_and_what_it_ignores(use, root, pattern, path, found):
    (root / "empty").mkdir()
    files = {".conf": "PORT\n", "my src/é.txt": "top\r\nthe port\r\n", "-dash": "--flag", ".gitignore": "*.log"}
    for name, text in (files | {"build.log": "port\n", ".git/config": "port\n"}).items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    assert use("search", pattern=pattern, path=path) == (found, False)


def test_search_finds_nothing_in_an_empty_project(use):
    assert use("search", pattern="x") == ("No line matches.", False)


def test_a_long_search_result_keeps_its_count(use, root):
    (root / "many").write_text("hit\n" * 5000)
    output, _ = use("search", pattern="hit")
    assert len(output) <= 600
    shown = output.count(":hit\n")
    assert output.endswith(f"[{5000 - shown} more. Narrow the search, or set offset to {shown}.]\n5000 lines match.")


def test_write_creates_the_folders_too(use, root):
    assert use("write", path="new dir/é.txt", content="\té") == ("Created new dir/é.txt.", False)
    assert (root / "new dir/é.txt").read_bytes() == "\té".encode()


def test_write_keeps_a_file_s_layout_mode_and_owner(use, root):
    file = root / "run.bat"
    file.write_bytes(b"\xef\xbb\xbfold\r\n")
    file.chmod(0o750)
    owner = os.geteuid() or 1234
    try:
        os.chown(file, owner, -1)
    except OSError:  # Root of a user namespace has no other user to give it to.
        owner = 0
    use("read", path="run.bat")
    use("write", path="run.bat", content="a\nb\n")
    assert file.read_bytes() == b"\xef\xbb\xbfa\r\nb\r\n"
    assert (file.stat().st_mode & 0o777, file.stat().st_uid) == (0o750, owner)


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("echo out; echo err >&2", ("out\nerr", False)),
        ("true", ("The command succeeded.", False)),
        ("echo why; exit 7", ("Exit status 7.\nwhy", True)),
        ('cat; basename "$PWD"', ("my project", False)),
        (r"printf 'caf\xe9'", ("caf\ufffd", False)),
    ],
)
def test_bash_gives_output_and_status(use, command, result):
    assert use("bash", command=command) == result


def test_bash_is_stopped_at_its_time_limit(use):
    assert use("bash", seconds=0.2, command="sleep 600") == (
        "Stopped after 0.2 seconds. If it needs longer, set timeout.",
        True,
    )


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("read", {"path": "absent"}, "does not exist"),
        ("read", {"path": "a.txt", "offset": 3}, "only 1 line"),
        ("read", {"path": "binary"}, "not UTF-8 text"),
        ("read", {"path": "huge"}, "over 16 MiB"),
        ("read", {"path": "pipe"}, "not a regular file"),
        ("read", {"path": "a\0b"}, "null"),
        ("search", {"pattern": "("}, "regex"),
        ("search", {"pattern": "a", "path": "absent"}, "does not exist"),
        ("edit", {"path": "absent", "old": "a", "new": "b"}, "does not exist"),
        ("write", {"path": "a.txt", "content": "a\n"}, "No change"),
        ("write", {"path": ".", "content": "a"}, "not a regular file"),
        ("write", {"path": "a.txt/b", "content": "a"}, "a.txt is a file"),
        ("write", {"path": "a.txt", "content": "a\n\ud83d"}, "surrogate"),
        ("bash", {"command": "echo \0"}, "null"),
    ],
)
def test_a_bad_call_is_an_error_for_the_model_and_leaves_nothing(use, root, name, arguments, said):
    (root / "a.txt").write_text("a\n")
    (root / "binary").write_bytes(b"\0\1")
    (root / "huge").touch()
    os.truncate(root / "huge", 17 * 2**20)
    os.mkfifo(root / "pipe")
    output, failed = use(name, **arguments)
    assert failed
    assert said in output
    assert {file.name for file in root.iterdir()} == {"a.txt", "binary", "huge", "pipe"}
    assert (root / "a.txt").read_text() == "a\n"


def test_a_full_disk_is_for_the_user_to_mend(use, monkeypatch):
    monkeypatch.setattr(disk, "_fill", lambda _, data: Path("/dev/full").write_bytes(data))
    with pytest.raises(Problem, match="is full"):
        use("write", path="new.txt", content="text")


def test_a_search_masks_a_secret_that_is_wrapped_below_its_name(use, root):
    (root / "settings.py").write_text("SECRET_KEY = (\n    'k4v9xq2m7we5z8r1t6y3u0'\n)\n")
    output, _ = use("search", pattern="k4v")
    assert "settings.py:2:" in output and "k4v9" not in output


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ({}, "1\ta\n2\t\tb\n3\tc"),
        ({"offset": 0, "limit": 1}, "1\ta\n[Lines 1 to 1 of 3. For more, read from line 2.]"),
        ({"offset": 2, "limit": 50}, "2\t\tb\n3\tc"),
        ({"offset": -1}, "3\tc"),
    ],
)
def test_read_numbers_the_lines_of_a_range(use, root, arguments, shown):
    (root / "a").write_bytes(b"\xef\xbb\xbfa\r\n\tb\r\nc")
    assert use("read", path="a", **arguments) == (shown, False)


def test_bash_takes_a_timeout_of_its_own(use):
    assert use("bash", command="sleep 600", timeout=0.2)[0].startswith("Stopped after 0.2 seconds.")
    assert use("bash", seconds=0.01, command="sleep 0.1", timeout=600) == ("The command succeeded.", False)
