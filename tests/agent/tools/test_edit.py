import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.tools.edit import NoMatch, SeveralMatches, edited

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
        ("zzz", "x", "not in the file"),
        ("same", "x", "lines 2 and 3"),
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
