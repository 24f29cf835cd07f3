import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.tools.edit import edited
from inhouse.agent.tools.editing.matching import NoMatch, SeveralMatches

LINE = st.text("ab é\t.*\\([$\f\u2028\udce9", max_size=6)
LINES = st.lists(LINE, max_size=4)
LAYOUT = {"bom": st.sampled_from(["", "\ufeff"]), "ending": st.sampled_from(["\n", "\r\n"]), "final": st.booleans()}


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        pytest.param(b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n", id="CRLF"),
        pytest.param(b"a\r\nb\r\n", "\nb", "\nx", b"a\r\nx\r\n", id="CRLF, from a line's end"),
        pytest.param(b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n", id="CRLF from the model"),
        pytest.param(b"a\r\nb\nc\n", "c", "x", b"a\r\nb\nx\n", id="mixed endings"),
        pytest.param(b"a\r\nb\nc\nd\n", "a\nb\nc", "a\nx\nc", b"a\r\nx\nc\nd\n", id="across mixed endings"),
        pytest.param(b"a\rb\r", "a\nb", "a\nx\ny", b"a\rx\ry\r", id="CR alone"),
        pytest.param(b"\xef\xbb\xbfa\n", "a", "x", b"\xef\xbb\xbfx\n", id="BOM"),
        pytest.param(b"a\nb", "b", "x", b"a\nx", id="no final newline"),
        pytest.param(b"a\nb", "b\n", "x\n", b"a\nx", id="a final newline imagined"),
        pytest.param("café\n".encode(), "é", "è", "cafè\n".encode(), id="accents"),
        pytest.param(b"caf\xe9 = 1\n", "1", "2", b"caf\xe9 = 2\n", id="Latin-1"),
        pytest.param(b"f:\n\tgo\n", "    go", "    if x:\n        go", b"f:\n\tif x:\n\t\tgo\n", id="spaces for tabs"),
        pytest.param(b"f:\n  a\n  b\n", "a\nb", "a\nc", b"f:\n  a\n  c\n", id="indent left out"),
        pytest.param(b"a  \r\nb\r\n", "a\nb", "a\nc", b"a\r\nc\r\n", id="trailing blanks"),
        pytest.param(b"f:\n\ta\n\tb\n", "    a\n", "", b"f:\n\tb\n", id="a line deleted, spaces for tabs"),
        pytest.param(b"a.*\n", ".*", r"\1\n", b"a\\1\\n\n", id="no regular expressions"),
        pytest.param(b"a\r\nb", "", "c", b"a\r\nb\r\nc\r\n", id="appending"),
        pytest.param(b"", "", "a", b"a\n", id="appending to nothing"),
    ],
)
def test_an_edit_keeps_every_other_byte(use, root, before, old, new, after):
    file = root / "my résumé.txt"
    file.write_bytes(before)
    output, failed = use("edit", path=file.name, old=old, new=new)
    assert not failed, output
    assert file.read_bytes() == after


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("total = cost", "x", "nearest lines are:\ntotal = price"),
        ("zzz", "x", "leave old empty. The whole file is:\ntotal = price\nsame\nsame\naaa"),
        ("same", "x", "2\tsame\n3\tsame"),
        ("aa", "x", "more than once"),
        ("price", "price", "No change"),
        ("", "", "No change"),
    ],
)
def test_a_refused_edit_says_why_and_changes_nothing(use, root, old, new, said):
    text = "total = price\nsame\nsame\naaa\n"
    (root / "a.txt").write_text(text)
    output, failed = use("edit", path="a.txt", old=old, new=new)
    assert failed
    assert said in output
    assert (root / "a.txt").read_text() == text


@given(head=LINES, old=LINES, new=LINES, tail=LINES, **LAYOUT)
def test_a_unique_run_of_lines_is_replaced_in_the_file_s_own_layout(head, old, new, tail, bom, ending, final):
    def file(middle):
        return bom + ending.join(["top", *head, *middle, *tail]) + ending * final

    old, new = ["<old", *old, ">"], ["<new", *new, ">"]
    assert edited(file(old), "\n".join(old), "\n".join(new)) == file(new)


@given(line=LINE.filter(bool), between=LINES, **LAYOUT)
def test_text_that_stands_twice_is_never_guessed_at(line, between, bom, ending, final):
    with pytest.raises(SeveralMatches):
        edited(bom + ending.join([line, *between, line]) + ending * final, line, "new")


@given(depths=st.lists(st.integers(1, 4), min_size=1, max_size=4), unit=st.sampled_from(["\t", "  "]), **LAYOUT)
def test_the_file_s_indentation_wins_over_the_model_s(depths, unit, bom, ending, final):
    def block(word, indent):
        return [f"{indent * depth}{word}{number}" for number, depth in enumerate(depths)]

    before, after = (bom + ending.join(["top", *block(word, unit)]) + ending * final for word in ("old", "new"))
    old, new = ("\n".join(block(word, " " * 9)) for word in ("old", "new"))
    assert edited(before, old, new) == after


NESTED = "def f(x):\n    if x:\n        return 1\n    return 2\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("if x:\n        return  1", "if x:\n        return 3\n    x = 1", id="from the first word"),
        pytest.param("if x:\n    return 1", "if x:\n    return 3\nx = 1", id="all shifted"),
        pytest.param("  if x:\n    return 1", "  if x:\n    return 3\n  x = 1", id="narrower"),
        pytest.param("\tif x:\n\t\treturn 1", "\tif x:\n\t\treturn 3\n\tx = 1", id="tabs"),
        pytest.param("        return  1", "        return 3\n    x = 1", id="only inner blanks"),
    ],
)
def test_a_loosely_matched_edit_puts_each_line_in_the_block_that_was_meant(old, new):
    assert edited(NESTED, old, new) == "def f(x):\n    if x:\n        return 3\n    x = 1\n    return 2\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("return 1\nreturn 2", "return 3\nreturn 2", id="two blocks taken for one"),
        pytest.param("return 1\n  return 2", "return 3\n  return 2", id="nested the other way"),
        pytest.param("\treturn 1", "\treturn 3\nx = 1", id="further out than any quoted line"),
        pytest.param("    return 1", "    x = 1\n    return x", id="part of the indentation"),
        pytest.param("if  x:", "if x:\n        x = 1", id="relative or not"),
        pytest.param("if x:\n        return  1", "x = 1\nif x:\n        return 1", id="like the first line"),
    ],
)
def test_a_loosely_matched_edit_whose_blocks_are_in_doubt_is_refused_with_the_real_lines(old, new):
    with pytest.raises(NoMatch, match=r"indentation:\n    +(if x|return 1)"):
        edited(NESTED, old, new)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        pytest.param(
            "It\u2019s 10\u00a0km.\n", "It's 10 km", "It's 12 km", "It\u2019s 12\u00a0km.\n", id="typography kept"
        ),
        pytest.param("10\u00a0km\n", "10 km", "very near", "very near\n", id="other words"),
        pytest.param("a \u2014 b\u2026\n", "a -- b...", "c", "c\n", id="dash and ellipsis"),
        pytest.param('say("a")\n', "say(\u201ca\u201d)", "say(\u201cb\u201d)", 'say("b")\n', id="the model's quotes"),
        pytest.param("cafe\u0301 one\n", "caf\u00e9 one", "caf\u00e9 two", "cafe\u0301 two\n", id="accents"),
        pytest.param("\tit\u2019s a\n", "  it's a", "  it's b", "\tit\u2019s b\n", id="quotes and indentation"),
        pytest.param("it's\nit\u2019s\n", "it's", "x", "x\nit\u2019s\n", id="the exact text first"),
        pytest.param("a\n  b\n", "1\ta\n2\t  b", "1\ta\n2\t  c\n  d", "a\n  c\n  d\n", id="line numbers"),
        pytest.param("a\n\nb\n", "     1\u2192a\n     2\u2192\n     3\u2192b", "c", "c\n", id="padded numbers"),
        pytest.param("1\ta\n2\tb\n", "2\tb", "2\tc", "1\ta\n2\tc\n", id="numbers that are data"),
        pytest.param('a\n"b"\n', r"a\n\"b\"", r"a\n\"c\\n\"", 'a\n"c\\n"\n', id="doubled escapes"),
    ],
)
def test_a_slip_in_quoting_does_not_defeat_an_edit(before, old, new, after):
    assert edited(before, old, new) == after


def test_a_numbered_line_that_is_not_in_the_file_is_not_taken_for_another():
    with pytest.raises(NoMatch):
        edited("1: 'one',\n2: 'two',\n", "3: 'two',", "3: 'three',")


@given(parts=st.lists(LINE, min_size=2, max_size=5), **LAYOUT)
def test_replace_all_changes_every_place(parts, bom, ending, final):
    before, after = (bom + word.join(parts) + ending + "z" + ending * final for word in ("<old>", f"<{ending}>"))
    assert edited(before, "<old>", "<\n>", replace_all=True) == after


def test_an_expected_count_must_be_met(use, root):
    (root / "a").write_text("x x x")
    assert "found 3" in use("edit", path="a", old="x", new="y", expected_count=2)[0]
    use("edit", path="a", old="x", new="y", expected_count=3)
    assert (root / "a").read_text() == "y y y"


@pytest.mark.parametrize(("line", "after"), [(0, "x\r\na\r\nb"), (1, "a\r\nx\r\nb"), (2, "a\r\nb\r\nx\r\n")])
def test_lines_are_inserted_after_a_line(line, after):
    assert edited("a\r\nb", "", "x", after_line=line) == after


def test_a_miss_shows_the_run_of_lines_that_is_most_alike():
    with pytest.raises(NoMatch, match=r"From line 2, the nearest lines are:\n    if x:\n        return 1$"):
        edited(NESTED, "if y:\n  return 1", "pass")


@pytest.mark.parametrize(
    "new", [r"x = 1\n    return x", "x = 1\nreturn x", "    x = 1\n    return x", r"x = 1\nreturn x"]
)
def test_python_that_is_valid_only_with_other_escapes_or_indentation_is_corrected(use, root, new):
    (root / "a.py").write_text("def f():\n    return 2\n")
    assert "corrected" in use("edit", path="a.py", old="return 2", new=new)[0]
    assert (root / "a.py").read_text() == "def f():\n    x = 1\n    return x\n"


@pytest.mark.parametrize("new", [r'return "a\nb"', "return 3\nx = 1", "return ("])
def test_other_python_is_written_as_it_is(use, root, new):
    (root / "a.py").write_text(NESTED)
    use("edit", path="a.py", old="return 2", new=new)
    assert (root / "a.py").read_text() == NESTED.replace("return 2", new)


def test_an_empty_old_creates_a_missing_file(use):
    assert use("edit", path="new.txt", old="", new="a\n") == ("Created new.txt.", False)


def test_an_edit_shows_where_the_file_is_held_open(use, root):
    (root / "a.conf").write_text("port = 8000\n")
    with (root / "a.conf").open() as held:
        use("edit", path="a.conf", old="8000", new="80")
        assert held.read() == "port = 80\n"
