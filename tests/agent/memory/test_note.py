from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inhouse.agent.memory.note import Note, from_markdown, to_markdown
from inhouse.agent.text.lines import plain_text

DAY, OTHER_DAY = date(2026, 3, 4), date(2025, 1, 2)
WHOLE = "---\nkind: preference\ndate: 2025-01-02\n---\nCafé first.\n"


def read(data):
    return from_markdown("n", data if isinstance(data, bytes) else data.encode(), DAY)


@settings(max_examples=40)
@given(st.text().map(plain_text), st.text(min_size=1), st.dictionaries(st.text(), st.text(), max_size=2))
def test_a_note_survives_its_file(text, source, files):
    note = Note("n", text, "lesson", source, DAY, DAY, files, ("old",), {"owner": "me"})
    assert read(to_markdown(note)) == note


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_any_editor_may_have_saved_it(encoding, newline):
    assert read(WHOLE.replace("\n", newline).encode(encoding)) == Note("n", "Café first.", "preference", date=OTHER_DAY)


@pytest.mark.parametrize(
    ("head", "kind"),
    [
        ("", "fact"),
        ("---\n---\n", "fact"),
        ("---\nkind: preference\n", "preference"),
        ("---\nkind: preference\nsource: [never closed\n---\n", "preference"),
        ("---\nkind: [1]\ndate: soon\nfiles: {a: [b]}\nreplaces: {}\nsource: {}\n---\n", "fact"),
        ("---\nkind: !!python/object/apply:os.abort []\n---\n", "fact"),
        (f"---\nkind: lesson\nx: {'[' * 600}\n---\n", "lesson"),
    ],
    ids=["none", "empty", "not closed", "broken", "wrong types", "a tag", "nested"],
)
def test_the_text_is_read_whatever_the_front_matter(head, kind):
    note = read(f"{head}Use tabs.\n")
    assert (note.text, note.kind, note.date) == ("Use tabs.", kind, DAY)


def test_prose_between_two_rules_is_not_lost():
    assert all(word in read("---\nFirst this.\n---\nThen that.").text for word in ("First", "Then"))


@given(st.lists(st.sampled_from([b"---\n", b"files:", b" - a", b"\n", b"&a ", b"*a", b"\xff", b"{", b"? ", b"kind: "])))
def test_whatever_is_read_can_be_written_back(pieces):
    note = read(b"".join(pieces))
    assert read(to_markdown(note)).text == note.text
