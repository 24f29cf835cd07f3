"""Rewinding, forking and the whole conversation's diff, in real Chromium."""

from playwright.sync_api import expect

from tests.runtime.console.using import press, say, visit
from tests.scripted import call


def make(page, console, *names, then=()):
    """Takes a turn for each name, which writes that file."""
    replies = [reply for name in names for reply in (call("write", path=name, content="1\n"), f"Wrote {name}.")]
    console.script(*replies, *then)
    for count, name in enumerate(names, 1):
        say(page, f"Make {name}")
        expect(page.locator(".outcome")).to_have_count(count)


def rewind(page, number, part):
    press(page, f"Rewind to before turn {number}")
    page.get_by_label(part).check()
    press(page, "Rewind")


def test_rewinding_goes_on_in_a_fork_whose_commands_reach_the_turns_that_it_has_inherited(page, console):
    make(page, console, "oak", "elm", "ash", then=["Birch it is."])
    original = page.url
    say(page, "/think high")
    (console.project / "elm").write_text("Mine\n")
    rewind(page, 2, "Files and conversation")
    expect(page.get_by_role("dialog")).to_contain_text("elm has been changed since")
    press(page, "Cancel")
    assert page.url == original and (console.project / "ash").exists()
    rewind(page, 2, "Files and conversation")
    press(page, "Overwrite them")
    expect(page.get_by_label("Task", exact=True)).to_have_value("Make elm")
    page.reload()
    expect(page.locator(".userMessage")).to_have_text(["Make oak"])
    expect(page.get_by_label("Thinking")).to_have_value("high")
    assert [(console.project / name).exists() for name in ("oak", "elm", "ash")] == [True, False, False]
    say(page, "Rather birch")
    expect(page.locator(".outcome")).to_have_count(2)
    prompt = console.requests[-1]["prompt"]
    assert "Wrote oak." in prompt and "Wrote elm." not in prompt and "Later turns" not in prompt
    expect(page.get_by_label("Runs", exact=True)).to_contain_text("(fork) Rather birch")
    say(page, "/undo")
    expect(page.locator(".outcome strong")).to_have_text(["Undone", "Done"])
    assert not (console.project / "oak").exists()
    visit(page, "Forked here. Open the original")
    expect(page.locator(".outcome strong")).to_have_text(["Undone"] * 3)


def test_rewinding_one_part_and_forking(page, console):
    make(page, console, "pear", "plum", then=["Noted.", "Copied.", "Afresh."])
    original = page.url
    say(page, "/rewind 3")
    expect(page.locator(".toast")).to_contain_text("There is no turn 3")
    rewind(page, 2, "Only the files")
    expect(page.locator(".outcome strong")).to_have_text(["Done", "Undone"])
    assert page.url == original
    say(page, "/redo")
    expect(page.locator(".outcome strong")).to_have_text(["Done", "Done"])
    say(page, "/rewind 2 conversation")
    expect(page.get_by_label("Task", exact=True)).to_have_value("Make plum")
    say(page, "Look again")
    expect(page.locator(".turns")).to_contain_text("Noted.")
    assert (console.project / "plum").exists() and "have changed plum." in console.requests[-1]["prompt"]
    press(page, "Fork this conversation")
    expect(page.locator(".title")).to_contain_text("New fork")
    say(page, "Once more")
    expect(page.locator(".outcome")).to_have_count(3)
    assert console.requests[-1]["prompt"].startswith(console.requests[-2]["prompt"])
    rewind(page, 1, "Only the conversation")
    expect(page.locator(".userMessage")).to_have_count(0)
    say(page, "From the start")
    expect(page.locator(".turns")).to_contain_text("Afresh.")
    assert len({request["prompt"].count("Make pear") for request in console.requests[-2:]}) == 2


def test_the_whole_diff_joins_the_turns_and_hides_what_the_rules_hide(page, console):
    make(page, console, "first", "second", then=[call("bash", command="echo 2 > first; rm second"), "Changed."])
    say(page, "/diff all")
    expect(page.locator(".files .name:visible")).to_have_text(["first", "second"])
    visit(page, "Chat")
    say(page, "Change them")
    expect(page.locator(".outcome")).to_have_count(3)
    visit(page, "Changes")
    expect(page.locator(".files .name:visible")).to_have_count(4)
    visit(page, "Whole conversation")
    expect(page.locator(".files .name:visible")).to_have_text(["first"])
    rules = console.inhouse.home / "permissions.toml"
    before = rules.read_text()
    try:
        rules.write_text('[[rule]]\npath = "first"\ndecision = "deny"\nreason = "Mine."\n')
        page.reload()
        expect(page.locator(".files:visible")).to_contain_text("the rules hide them: first")
    finally:
        rules.write_text(before)
