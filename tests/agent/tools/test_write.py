"""write and edit lose nothing silently. Results are cut at 400 characters here."""

import asyncio
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.permissions.guard import Guard
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.text.alignment import hunks
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.editing import elision
from inhouse.agent.tools.write import rewritten
from inhouse.agent.workspace.files import Workspace
from inhouse.serving.chat import Call, Message
from tests.calling import run_call

GUESTS = "Ada\nLin\n"
LIBRARY = "".join(f"def f{number}():\n    return {number}\n\n\n" for number in range(40))
FIRST = "def f0():\n    return 77\n\n\n"


@pytest.fixture
def guests(root):
    file = root / "guests.txt"
    file.write_text(GUESTS)
    return file


def test_a_file_is_replaced_only_once_it_has_been_read(use, guests):
    output, failed = use("write", path="guests.txt", content="Sam\n")
    assert (failed, guests.read_text()) == (True, GUESTS)
    assert "Read it from line 1" in output
    use("read", path="./guests.txt")
    assert use("write", path="guests.txt", content="Sam\n") == ("Replaced guests.txt.", False)


def test_a_write_that_drops_nothing_or_only_the_model_s_own_lines_needs_no_read(use, guests):
    assert not use("write", path="guests.txt", content=f"{GUESTS}Sam\n")[1]
    assert not use("write", path="new.txt", content="one\n")[1]
    assert not use("edit", path="new.txt", old="ne", new="wn")[1]
    assert not use("write", path="new.txt", content="two\n")[1]


def test_an_edit_is_no_reading_of_the_other_lines(use, guests):
    use("edit", path="guests.txt", old="Ada", new="Eve")
    assert "from line 2" in use("write", path="guests.txt", content="Sam\n")[0]


def test_a_file_that_was_read_in_part_is_replaced_only_after_the_rest(use, root):
    (root / "long").write_text("".join(f"line number {number}\n" for number in range(100)))
    page, _ = use("read", path="long")
    while more := re.search(r"read from line (\d+)", page):
        assert f"from line {more[1]} first" in use("write", path="long", content="short\n")[0]
        page, _ = use("read", path="long", offset=int(more[1]))
    assert use("write", path="long", content="short\n") == ("Replaced long.", False)


def test_a_line_that_was_shown_clipped_is_not_dropped(use, root):
    (root / "data.json").write_text(str(list(range(300))))
    use("read", path="data.json")
    assert "too long to be shown" in use("write", path="data.json", content="[0, 1]")[0]


def exchange(name, result, **arguments):
    return [Message("assistant", "", calls=(Call(name, arguments, id="1"),)), Message("tool", result, call_id="1")]


@pytest.mark.parametrize(
    ("messages", "is_known"),
    [
        pytest.param(exchange("read", "Ada\nLin", path="guests.txt"), True, id="an earlier turn's read"),
        pytest.param(exchange("bash", "Ada\nLin", command="cat guests.txt"), True, id="a command"),
        pytest.param(exchange("write", "Created.", path="guests.txt", content=GUESTS), True, id="an earlier write"),
        pytest.param([Message("user", f"guests.txt:\n```\n{GUESTS}```")], True, id="a brief"),
        pytest.param([Message("user", "Add Sam to guests.txt, after Ada and Lin")], False, id="a mention"),
        pytest.param(exchange("read", "Ada", path="guests.txt"), False, id="before the user added a line"),
        pytest.param(exchange("read", "Ada\nLin", path="staff.txt"), False, id="another file"),
    ],
)
def test_what_the_conversation_shows_of_a_file_counts_as_read(root, environment, guests, messages, is_known):
    bench = replace(ToolContext(Guard(Sandbox(Workspace(root), environment)), 60, 400), conversation=lambda: messages)
    asyncio.run(run_call(bench, Call("write", {"path": "guests.txt", "content": "Sam\nKim\n"})))
    assert guests.read_text() == ("Sam\nKim\n" if is_known else GUESTS)


@pytest.mark.parametrize(
    "placeholder",
    [
        "# ... the other functions stay the same ...",
        "// Der Rest bleibt gleich",
        "# 其余函数保持不变",
        "/* le reste ne change pas */",
        "/*\n * остальное\n * без изменений\n */",
        "{/* resto igual */}",
        "<!-- 以下同じ -->",
        "-- resten er uendret",
        ";; loput ennallaan",
        "% idem",
        "' rest as is",
        "REM rest",
        "(* rest *)",
        '"""Het overige blijft."""',
        "[remaining sections as they were]",
        "*(il resto non cambia)*",
        "...",
        "…",
        "def f1(): ...",
        "function f1() { /* igual */ }",
    ],
)
@pytest.mark.parametrize("rest", ["", "def f39():\n    return 39\n", "def added():\n    return -1\n"])
def test_a_placeholder_in_any_language_is_refused(placeholder, rest):
    assert "would drop" in elision.complaint(LIBRARY, f"{FIRST}{placeholder}\n{rest}")


def test_placeholders_for_a_few_lines_each_add_up():
    assert "drop 40 lines" in elision.complaint(LIBRARY, re.sub(r"return \d+", "# igual", LIBRARY))


def test_an_ellipsis_comment_is_refused_however_much_new_code_follows():
    new = "".join(f"value_{number} = 1\n" for number in range(200))
    assert "existing" in elision.complaint(LIBRARY, f"// ... existing code ...\n{new}")


@pytest.mark.parametrize(
    "after",
    [
        pytest.param(FIRST, id="a large deletion"),
        pytest.param("", id="emptied"),
        pytest.param("".join(f"# {line}\n" for line in LIBRARY.splitlines()), id="commented out"),
        pytest.param(f"{LIBRARY}# ... more to come ...\n", id="nothing lost"),
        pytest.param(LIBRARY[200:] + "# The first ones.\n" + LIBRARY[:200], id="moved"),
        pytest.param(re.sub(r"(?s)def f1\(.*def f9\(", "# One does for all.\nf = int\ndef f9(", LIBRARY), id="shorter"),
        pytest.param("# A new design.\n" + "".join(f"g{n} = f(*args)\n" for n in range(30)), id="rewritten"),
    ],
)
def test_an_honest_change_is_not_taken_for_a_placeholder(after):
    assert elision.complaint(LIBRARY, after) == ""


def test_edit_refuses_a_placeholder_too_and_the_way_that_it_names_works(use, root):
    (root / "lib.py").write_text(LIBRARY)
    old = LIBRARY[: LIBRARY.index("def f5")]
    output, failed = use("edit", path="lib.py", old=old, new=f"{FIRST}# usw.\n")
    assert (failed, "\n" in output, (root / "lib.py").read_text()) == (True, False, LIBRARY)
    assert use("edit", path="lib.py", old=old, new=FIRST) == ("Edited lib.py.", False)


@pytest.mark.parametrize(
    ("data", "tool", "arguments"),
    [
        ("title=Café\nsize=1\n".encode("latin-1"), "write", {"content": "title=Café\nsize=2\n"}),
        ("title=Café\nsize=1\n".encode("latin-1"), "write", {"content": "title=Cafe\nsize=2\n"}),
        ("title=Café\nsize=1\n".encode("latin-1"), "edit", {"old": "1", "new": "½"}),
        ("title=模型文件\nsize=1\n".encode("gbk"), "edit", {"old": "1", "new": "一"}),
        (b"# coding: latin-1\nsize=1\n", "write", {"content": "# coding: latin-1\nsize='é'\n"}),
        (b'<?xml version="1.0" encoding="ISO-8859-1"?>\n<a>x</a>\n', "edit", {"old": ">x<", "new": ">é<"}),
    ],
)
def test_a_file_in_another_encoding_is_not_turned_into_utf_8(use, root, data, tool, arguments):
    (root / "menu").write_bytes(data)
    use("read", path="menu")
    output, failed = use(tool, path="menu", **arguments)
    assert (failed, "not in UTF-8" in output, (root / "menu").read_bytes()) == (True, True, data)


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        ("a\r\nb\nc\nd\n", "a\nx\nc\nd\n", "a\r\nx\nc\nd\n"),
        ("a\r\nb\nc\nd\n", "x\nb\nc\nd\ne\n", "x\r\nb\nc\nd\ne\n"),
        ("a\nb\r\nc\r\nd\r\n", "x\na\nc\nd\n", "x\r\na\nc\r\nd\r\n"),
        ("a\rb\r", "a\nx\n", "a\rx\r"),
    ],
)
def test_each_line_keeps_its_own_ending(before, content, after):
    assert rewritten(before, content) == after


@given(endings=st.lists(st.sampled_from(["\n", "\r\n"]), min_size=1, max_size=12), data=st.data())
def test_writing_back_with_one_line_changed_changes_only_that_line(endings, data):
    old = [f"line {number}" for number in range(len(endings))]
    new = list(old)
    new[data.draw(st.integers(0, len(old) - 1))] = "changed"
    before, after = ("".join(map(str.__add__, lines, endings)) for lines in (old, new))
    assert rewritten(before, "\n".join(new) + "\n") == after


@given(old=st.lists(st.sampled_from("abcdefgh ")), new=st.lists(st.sampled_from("abcdefgh ")))
def test_the_hunks_turn_the_old_lines_into_the_new(old, new):
    patched = list(old)
    for removed, added in reversed(list(hunks(old, new))):
        patched[removed.start : removed.stop] = new[added.start : added.stop]
    assert patched == new


@pytest.mark.parametrize(
    ("path", "content", "written"),
    [
        ("a.txt", r"one\ntwo\n", "one\ntwo\n"),
        ("a.py", r"def f():\n    return \"a\"", 'def f():\n    return "a"'),
        ("a.py", r'print("a\nb")', r'print("a\nb")'),
        ("a.json", r'{"a": "b\nc\n"}', r'{"a": "b\nc\n"}'),
        ("a.tsv", "1\tAda\n2\tLin\n", "1\tAda\n2\tLin\n"),
    ],
)
def test_escapes_are_undone_only_where_they_were_plainly_doubled(use, root, path, content, written):
    use("write", path=path, content=content)
    assert (root / path).read_text() == written


def test_line_numbers_that_were_copied_from_a_read_are_not_written(use, guests):
    use("write", path="guests.txt", content=use("read", path="guests.txt")[0] + "\n3\tSam\n")
    assert guests.read_text() == f"{GUESTS}Sam\n"


@pytest.mark.parametrize("user_saves", [False, True])
def test_a_file_is_stale_only_if_someone_else_changed_it(root, environment, guests, begin, user_saves):
    changes = begin()
    context = ToolContext(Guard(Sandbox(Workspace(root), environment)), 60, 400, own_steps=lambda: changes.steps)
    asyncio.run(run_call(context, Call("read", {"path": "guests.txt"})))
    if user_saves:
        guests.write_text(f"{GUESTS}Eve\n")
    with changes.step("check"):
        guests.write_text(guests.read_text().upper())
    output, failed = asyncio.run(run_call(context, Call("write", {"path": "guests.txt", "content": "Sam\n"})))
    assert (failed, "has changed since" in output) == (user_saves, user_saves)
