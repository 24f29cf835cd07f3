"""The sessions and the conversation of release 0.1.0 can be listed, shown, undone and continued."""

import json

from tests.screens import CTRL_D, UP, Screen
from tests.scripted import call

PRICE = "\ufeffprice = {}\r\nname = café\r\n"
ORIGINAL = {"price.txt": PRICE.format(1).encode(), "old notes/logo.bin": b"\0\xff\x01", "run.sh": b"echo run\n"}
CHANGED = {"price.txt": PRICE.format(2).encode(), "src/new.txt": b"new\n", "run.sh": b"echo run\n"}


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def sessions(inhouse, *options):
    return [json.loads(line) for line in inhouse("sessions", "--json", *options).out.splitlines()]


def test_every_session_is_listed_and_replayed_with_all_its_events(released):
    inhouse = released("project")
    listed = sessions(inhouse, "--all")
    assert [(session["task"], session["state"]) for session in listed] == [
        ("Raise the price.", "done"),
        ("Raise the price, on trial.", "undone"),
        ("Raise the price, slowly.", "killed"),
        ("What is on the list?", "done"),
        ("Add pears.", "done"),
        ("Count them in count.txt.", "done"),
        ("Mend the state file.", "done"),
    ]
    for log in inhouse.logs:
        stored = [json.loads(line) for line in log.read_text().splitlines()]
        shown = [json.loads(line) for line in inhouse("show", log.stem, "--json").out.splitlines()]
        assert [(event["type"], event["at"]) for event in shown] == [(event["type"], event["at"]) for event in stored]


def test_a_finished_session_is_shown_exported_and_undone(released):
    inhouse = released("finished")
    shown = inhouse("show")
    assert "The price is 2." in shown.out + shown.err
    patch = inhouse("diff").out
    for text in ("+\ufeffprice = 2", "+++ b/src/new.txt", "new mode 100755", "logo.bin"):
        assert text in patch
    page = inhouse.user / "session.html"
    assert inhouse("export", "--html", str(page)).status == 0
    assert "Raise the price." in page.read_text()

    assert inhouse("undo").status == 0
    assert files_in(inhouse.project) == ORIGINAL
    assert (inhouse.project / "run.sh").stat().st_mode & 0o777 == 0o644
    assert sessions(inhouse)[0]["state"] == "undone"


def test_an_undone_session_s_undo_is_taken_back(released):
    inhouse = released("undone")
    assert files_in(inhouse.project) == ORIGINAL
    assert inhouse("undo", "--step", "4").status == 0
    assert files_in(inhouse.project) == CHANGED


def test_a_session_that_was_killed_inside_a_step_is_undone(released):
    inhouse = released("unfinished")
    assert inhouse("undo").status == 0
    assert files_in(inhouse.project) == ORIGINAL


def test_a_session_that_was_killed_inside_a_step_is_resumed_without_repeating_it(released):
    inhouse = released("unfinished")
    run = inhouse("resume", replies=[call("write", path="end", content=""), "Done."])
    assert (run.status, run.end.check) == (0, "passed")
    assert "Raise the price, slowly." in run.prompts[0]
    assert "echo once" in run.prompts[0]
    assert (inhouse.project / "effects").read_text() == "once\n"
    assert inhouse("undo").status == 0
    assert files_in(inhouse.project) == ORIGINAL


def test_a_conversation_is_continued_with_its_turns_and_its_typed_lines(released):
    inhouse = released("conversation")
    with Screen(inhouse, "--continue", replies=["Still two."]) as screen:
        screen.ready("inhouse 0.")
        screen.press(UP)
        screen.wait("❯ Count them in count.txt.\n─")
        screen.say(" Again.", "Still two.")
        screen.press(CTRL_D)
        assert screen.end() == 0
    (request,) = inhouse.requests
    for text in ("What is on the list?", "It has apples.", "I added pears.", "There are two.", "Again."):
        assert text in request["prompt"]


def test_new_turns_go_on_from_a_conversation_s_messages_without_copying_them(released):
    inhouse = released("conversation")
    prompts = []
    for task, answer in (("Again?", "Still two."), ("Sure?", "Quite sure.")):
        with Screen(inhouse, "--continue", replies=[answer]) as screen:
            screen.ready("inhouse 0.")
            screen.say(task, answer)
            screen.press(CTRL_D)
            assert screen.end() == 0
        prompts += [request["prompt"] for request in inhouse.requests]
    first, second = prompts
    assert [first.count(text) for text in ("It has apples.", "I added pears.", "There are two.")] == [1, 1, 1]
    assert second.startswith(f"{first}Still two.")
    (index,) = (inhouse.home / "sessions" / "turns").iterdir()
    turns = index.read_text().split()
    assert turns == [session["session"] for session in sessions(inhouse)]
    assert "It has apples." not in inhouse("show", turns[-2], "--json").out


def test_a_secret_that_an_old_turn_has_copied_is_masked_in_new_prompts_and_summaries(released):
    inhouse = released("conversation")
    secret = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    old_logs = list(inhouse.logs)
    for log in old_logs:
        log.write_text(log.read_text().replace("What is on the list?", f"What is on the list? Use {secret}"))
    with Screen(inhouse, "--continue", replies=["Still two.", "Quite sure."]) as screen:
        screen.ready("inhouse 0.")
        screen.say("Again?", "Still two.")
        screen.say("/compact", "from a summary")
        screen.say("Sure?", "Quite sure.")
        screen.press(CTRL_D)
        assert screen.end() == 0
    whole, compacted = (request["prompt"] for request in inhouse.requests)
    assert "Task: What is on the list? Use" in whole and "User: What is on the list? Use" in compacted
    new_logs = [log.read_text() for log in inhouse.logs if log not in old_logs]
    assert [secret in text for text in (whole, compacted, *new_logs)] == [False] * 4


def test_one_turn_of_a_conversation_is_undone_alone(released):
    inhouse = released("conversation")
    assert inhouse("undo", sessions(inhouse)[1]["session"]).status == 0
    assert files_in(inhouse.project) == {"list.txt": b"apples\n", "count.txt": b"2\n"}
