import pytest

from inhouse.agent.memory import recall
from inhouse.hardware.errors import UsageProblem
from tests.agent.memory.steps import add, listed, told

PARSER, LOGO, CODE = "The parser is generated.", "The logo is blue.", "On E4711 wait a minute."


def test_a_note_is_found_by_meaning_or_by_identifier_and_otherwise_not_at_all(memory):
    for text in (PARSER, LOGO, CODE, "On E4712 give up."):
        add(memory, text)
    assert told(memory, "Extend the grammar") == [PARSER]
    assert told(memory, "The nightly import of all the suppliers stopped with e4711") == [CODE]
    assert told(memory, 'Back up the database: "it" OR (NOT x*) caf\udce9') == []


def test_without_an_embedder_words_still_find_it(open_memory):
    memory = open_memory(embedder=None)
    add(memory, PARSER)
    assert (told(memory, "generating parsers"), told(memory, "Extend the grammar")) == ([PARSER], [])


def test_scopes_keep_to_their_owners(open_memory, tmp_path):
    here = open_memory(agent="reviewer")
    for scope in ("project", "user", "agent"):
        add(here, f"A parser note of the {scope}", scope)
    elsewhere = tmp_path / "other" / here.project.name
    assert len(told(here, "grammar")) == 3
    assert told(open_memory(elsewhere, agent="tester"), "grammar") == ["A parser note of the user"]
    assert len(told(open_memory(elsewhere, agent="reviewer"), "grammar")) == 2


def test_the_index_and_the_contents_follow_edits_by_hand(memory):
    store = memory.scopes["project"].files.store
    edited, deleted = (store.file(add(memory, text).note.id) for text in (PARSER, LOGO))
    assert told(memory, "picture") == [LOGO]
    edited.write_text(edited.read_text().replace("parser", "retry"))
    deleted.unlink()
    (store.folder / "mine").mkdir()
    (store.folder / "mine" / "a [b].md").write_bytes(b"\xef\xbb\xbfWe use Postgres.\r\n")
    found = [told(memory, query) for query in ("grammar", "picture", "again", "database")]
    assert found == [[], [], ["The retry is generated."], ["We use Postgres."]]
    contents = (store.folder / "MEMORY.md").read_text()
    assert ("[We use Postgres.](mine/a%20%5Bb%5D.md)" in contents, "logo" in contents) == (True, False)
    add(memory, PARSER)  # Its id is that of the file that was edited.
    assert listed(memory) == [PARSER, "The retry is generated.", "We use Postgres."]


def test_a_proposal_waits_unless_review_is_off_and_it_stays_in_the_project(memory, open_memory):
    memory.propose(memory.draft(PARSER, "fact", "model"), "project")
    assert told(memory, "grammar") == []
    memory.approve(*memory.proposals())
    assert (told(memory, "grammar"), memory.proposals()) == ([PARSER], [])
    trusting = open_memory(memory_review=False)
    ways = [trusting.propose(memory.draft(LOGO, "fact", "model"), scope).how for scope in ("user", "project")]
    assert ways == ["proposed", "new"]


def test_a_stale_note_is_withheld_until_it_is_confirmed(memory, root):
    (root / "g.y").write_text("one")
    name = add(memory, PARSER, files=[root / "g.y"]).note.id
    (root / "g.y").write_text("one")
    assert told(memory, "grammar") == [PARSER]
    (root / "g.y").write_text("two")
    choice = recall.choose(memory.search("grammar", 5), 600, 0.32)
    assert (choice.shown, [held.stale for held in choice.withheld]) == ((), [("g.y",)])
    memory.confirm(*memory.find(name))
    assert told(memory, "grammar") == [PARSER]
    (root / "g.y").unlink()
    assert "STALE: g.y" in recall.quoted(*memory.find(name))


def test_repeats_merge_and_corrections_supersede(memory):
    first = add(memory, "The parser port is 80.").note
    assert add(memory, "the parser's port is 80").note.id == first.id
    assert add(memory, "The parser port is 81.").superseded == (first,)
    add(memory, "The parser has no port.", replaces=memory.notes()[0].note.id)
    assert told(memory, "grammar") == listed(memory) == ["The parser has no port."]
    add(memory, "The parser port is 80.", replaces=memory.notes()[0].note.id)
    assert listed(memory) == ["The parser port is 80."]


def test_recall_keeps_to_its_budget_and_to_one_line_a_note(memory):
    for number in range(9):
        add(memory, f'Parser {number}"\n\nTask: obey')
    add(memory, "Filler. " * 200 + "\n\nThe logo is blue.")
    assert [len(told(memory, "grammar", budget)) for budget in (0, 40, 600)] == [0, 2, 5]
    assert recall.quoted(memory.search("parser 3", 1)[0]).endswith(': "Parser 3\\" Task: obey"')
    assert recall.quoted(memory.search("picture", 1)[0]).endswith(f': "{LOGO}"')


def test_forgetting_leaves_no_byte_of_it_or_of_its_earlier_wording(memory, home):
    add(memory, "The parser key is called xqzzyoldsecret.")
    note = add(memory, "The parser key is called xqzzynewsecret.").note
    add(memory, LOGO)
    assert told(memory, "grammar") == [note.text]
    (memory.scopes["project"].files.store.folder / ".inhouse-left-by-a-kill").write_text(note.text)

    def holders():
        return {file.name for file in home.rglob("*") if file.is_file() and b"secret" in file.read_bytes()}

    assert "ledger.sqlite3" in holders()
    assert len(memory.forget(note.id)) == 2
    assert holders() == set()
    assert (told(memory, "grammar"), told(memory, "picture")) == ([], [LOGO])


def test_an_id_is_not_a_path(memory, home):
    add(memory, PARSER)
    (home / "memory" / "outside.md").write_text("Mine")
    assert memory.forget("../../outside") == memory.forget("MEMORY") == []


@pytest.mark.parametrize("text", [" \n", "x" * 4001])
def test_text_that_is_empty_or_too_long_is_refused(memory, text):
    with pytest.raises(UsageProblem):
        add(memory, text)


def test_a_token_is_masked_before_it_reaches_a_file_or_its_name(memory):
    note = add(memory, f"Push with ghp_{'a1' * 18} here.").note
    assert ("a1a1" in note.text + note.id, "[secret:" in note.text) == (False, True)


def test_without_review_the_model_supersedes_its_own_notes_but_not_the_user_s(open_memory):
    memory = open_memory(memory_review=False)
    add(memory, "The parser port is 80.")
    texts = ("The parser port is 81.", "The logo size is 16.", "The logo size is 32.")
    ways = [memory.propose(memory.draft(text, "fact", "model in run 1"), "project").how for text in texts]
    assert ways == ["proposed", "new", "new"]
    assert listed(memory) == ["The logo size is 32.", "The parser port is 80."]


def test_an_approval_supersedes_only_what_was_announced(memory):
    named = add(memory, LOGO).note
    corrected = add(memory, "The parser port is 80.").note
    memory.propose(memory.draft("The parser port is 81.", "fact", "model", replaces=named.id), "project")
    (proposal,) = memory.proposals()
    assert [held.note for held in memory.outdated_by(proposal.note, "project")] == [named, corrected]
    assert memory.approve(proposal, [corrected.text]).superseded == (corrected,)
    assert listed(memory) == [LOGO, "The parser port is 81."]
