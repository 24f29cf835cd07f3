"""Plans, answers, undo, stopping and slash commands, in real Chromium."""

from playwright.sync_api import expect

from tests.runtime.console.using import press, say, visit
from tests.scripted import Scripted, call, wait_until


def test_a_plan_is_used_and_shown_as_it_was_approved_and_outlasts_its_turn(page, console):
    console.script("1. Guess", "Four.", "1. Go on", "Five.")
    page.get_by_label("Mode", exact=True).select_option("plan")
    say(page, "Count the desks")
    press(page, "Edit")
    page.get_by_role("textbox", name="Plan").fill(" ")
    press(page, "Approve")
    expect(page.locator(".toast")).to_contain_text("The plan is empty")
    page.get_by_role("textbox", name="Plan").fill("1. Count on fingers")
    page.get_by_label("Reason").fill("Thumbs too")
    press(page, "Approve")
    expect(page.locator(".outcome strong")).to_have_text("Done")
    page.reload()
    expect(page.locator(".turns .prose:visible")).to_contain_text(["Count on fingers", "Four."])
    expect(page.locator(".turns .prose:visible")).to_have_count(2)
    expect(page.get_by_label("Mode", exact=True)).to_have_value("plan")
    say(page, "Add one")
    page.get_by_label("Reason").fill("Be quick")
    press(page, "Approve")
    expect(page.locator(".outcome strong")).to_have_text(["Done", "Done"])
    assert all(text in console.requests[-1]["prompt"] for text in ("Count on fingers", "Thumbs too", "Be quick"))


def test_all_of_a_long_command_comes_before_its_buttons_on_a_phone_and_a_remark_is_passed_on(page, console):
    page.set_viewport_size({"width": 360, "height": 640})
    command = f"touch long; echo {'a' * 200} {'word ' * 200}; echo end"
    console.script(call("bash", command=command), call("read", path="long"), "Done.")
    say(page, "Run it")
    shown, allow = page.locator(".question dd"), page.get_by_role("button", name="Allow once")
    expect(shown).to_have_text(command)
    expect(page.locator(".question h2")).to_be_in_viewport()
    text, button = shown.bounding_box(), allow.bounding_box()
    assert text["y"] + text["height"] <= button["y"] and text["x"] + text["width"] <= 360
    assert shown.evaluate("text => text.scrollWidth <= text.clientWidth")
    page.get_by_label("Reason").fill("Remove it afterwards")
    allow.click()
    expect(page.locator(".outcome")).to_be_visible()
    assert [request["prompt"].count("Remove it afterwards") for request in console.requests] == [0, 1, 1]


def test_an_undone_turn_says_so_and_is_redone(page, console):
    file = console.project / "Büro plan.txt"
    console.script(call("write", path=file.name, content="Desks\n"), "Written.", "Yes.")
    say(page, "Plan the office")
    expect(page.locator(".outcome strong")).to_have_text("Done")
    visit(page, "Changes")
    expect(page.locator(".files .name")).to_have_text(file.name)
    press(page, "Undo")
    press(page.get_by_role("dialog"), "Undo")
    visit(page, "Chat")
    expect(page.locator(".outcome strong")).to_have_text("Undone")
    assert not file.exists()
    press(page.locator(".outcome"), "Redo")
    press(page.get_by_role("dialog"), "Redo")
    expect(page.locator(".outcome strong")).to_have_text("Done")
    assert file.read_text() == "Desks\n"
    expect(page.locator(".title")).to_contain_text("Done")
    say(page, "Is it there?")
    expect(page.locator(".outcome")).to_have_count(2)
    assert "has since undone" not in console.requests[-1]["prompt"]


def test_the_step_that_was_stopped_is_in_the_timeline(page, console):
    def stop(condition, step):
        wait_until(condition, console.process)
        press(page, "Stop")
        expect(page.locator(".title")).to_contain_text("Stopped")
        visit(page, "Timeline")
        expect(page.locator(".timeline tbody tr").last).to_contain_text(step)
        expect(page.locator(".timeline tbody tr").last.locator(".badge")).to_have_text("stopped")
        visit(page, "New task")
        expect(page.get_by_label("Folder")).to_be_visible()

    (waiting := console.inhouse.engine / "waiting").unlink(missing_ok=True)
    console.script(
        call("bash", command="echo >begun; sleep 600"), Scripted("", "hang"), call("bash", command="touch a")
    )
    say(page, "Wait")
    stop((console.project / "begun").exists, "bash echo >begun")
    say(page, "Think")
    stop(waiting.exists, "Reply")
    say(page, "Ask")
    stop(page.locator(".question").is_visible, "Your answer")
    page.get_by_label("Check").fill("echo >checking; sleep 600")
    say(page, "Check")
    stop((console.project / "checking").exists, "Check echo >checking")


def test_slash_commands_are_carried_out_and_never_reach_the_model(page, console):
    file = console.project / "slash.txt"
    (skill := console.inhouse.home / "skills/greet").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nSay hello warmly.\n")
    console.script(call("write", path=file.name, content="1\n"), "Written.", "Hello.")
    say(page, "/undo")
    expect(page.locator(".toast")).to_contain_text("no changes")
    say(page, "Write it")
    expect(page.locator(".outcome strong")).to_have_text("Done")
    for line, said, exists in (
        ("/undo", "Removed slash.txt", False),
        ("/redo", "Restored slash.txt", True),
        ("/redo", "nothing to redo", True),
        ("/undoo", "Did you mean /undo?", True),
        ("/model absent", "no model", True),
        ("/memory add Tabs", "/memory takes nothing", True),
        ("/compact briefly", "/compact takes nothing", True),
    ):
        say(page, line)
        expect(page.locator(".toast")).to_contain_text(said)
        assert file.exists() == exists
    file.write_text("Mine\n")
    say(page, "/undo")
    expect(page.get_by_role("dialog")).to_contain_text("/undo overwrite")
    press(page, "Close")
    say(page, "/greet")
    expect(page.locator(".outcome")).to_have_count(2)
    assert len(console.requests) == 3 and "Say hello warmly." in console.requests[-1]["prompt"]
    say(page, "/check make test")
    expect(page.get_by_label("Check")).to_have_value("make test")
    say(page, "/plan")
    expect(page.get_by_label("Mode", exact=True)).to_have_value("plan")
    say(page, "/help")
    expect(page.get_by_role("dialog").locator("dt")).to_contain_text(["/diff", "/undo"])
    press(page, "Close")
    say(page, "/diff")
    expect(page.locator(".files .name")).to_have_text(file.name)
