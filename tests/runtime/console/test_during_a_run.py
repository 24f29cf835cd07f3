"""Steering, the effort of thinking, the context and notifications, in real Chromium."""

from playwright.sync_api import expect

from inhouse.runtime.session import history
from tests.runtime.console.using import press, say
from tests.scripted import Scripted, call, wait_until

AWAY = """
document.hasFocus = () => false;
window.shown = [];
window.Notification = class {
  static permission = "granted";
  constructor(title, { body }) { shown.push(`${title}: ${body}`); }
  close() {}
};
"""


def until(name):
    return f"until test -e {name}; do sleep 0.05; done"


def queue(page, message):
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    say(page, message)
    expect(page.locator(".queued .message").last).to_have_text(message)


def test_a_message_steers_the_run_and_can_be_taken_back_until_then(page, console):
    console.script(call("bash", command=until("steered")), "Tabs it is.")
    say(page, "Work")
    expect(page.locator(".call")).to_be_visible()
    queue(page, "Use <b>tabs</b>")
    queue(page, "Delete it all")
    page.reload()
    page.get_by_label("Task", exact=True).fill("half")
    press(page.locator(".queued li").last, "Take back")
    expect(page.get_by_label("Task", exact=True)).to_have_value("Delete it all\nhalf")
    expect(page.locator(".queued .message")).to_have_text(["Use <b>tabs</b>"])
    say(page, "/compact")
    expect(page.locator(".toast")).to_contain_text("during a turn")
    (console.project / "steered").touch()
    expect(page.locator(".outcome")).to_have_count(1)
    expect(page.locator(".steering p")).to_have_text("Use <b>tabs</b>")
    expect(page.locator(".queued")).to_have_count(0)
    first, second = (request["prompt"] for request in console.requests)
    assert second.startswith(first) and "Use <b>tabs</b>" in second and "Delete it all" not in second


def test_a_message_that_comes_too_late_or_before_a_stop_is_the_next_turn(page, console):
    (waiting := console.inhouse.engine / "waiting").unlink(missing_ok=True)
    console.script(call("write", path="late", content="1\n"), "Written.", Scripted("", "hang"), "At once.")
    page.get_by_label("Check").fill(f"test -e late && touch verifying && {until('verified')}")
    say(page, "Write")
    wait_until((console.project / "verifying").exists, console.process)
    queue(page, "Too late")
    (console.project / "verified").touch()
    wait_until(waiting.exists, console.process)
    queue(page, "Rather this")
    press(page, "Stop")
    expect(page.locator(".outcome strong")).to_have_text(["Done", "Stopped", "Done"])
    expect(page.locator(".opening p")).to_have_text(["Write", "Too late", "Rather this"])
    expect(page.locator(".opening code")).to_have_count(3)


def test_the_effort_of_thinking_is_used_and_kept_and_the_context_is_shown(page, console):
    console.script("One.", "Two.")
    say(page, "/context")
    expect(page.locator(".toast")).to_contain_text("nothing is counted")
    say(page, "/think hard")
    expect(page.locator(".toast")).to_contain_text("takes: none, low")
    say(page, "/think none")
    for count, effort in enumerate(("none", "medium"), 1):
        say(page, "Count")
        expect(page.locator(".outcome")).to_have_count(count)
        assert next(history.records(console.inhouse.paths)).start.settings.get("think", "medium") == effort
        page.reload()
        expect(page.locator(".outcome")).to_have_count(count)
        expect(page.get_by_label("Thinking")).to_have_value(effort)
        page.get_by_label("Thinking").select_option("medium")
    say(page, "/context")
    expect(page.locator(".context span").last).to_have_text("Free")
    assert sum(int(text.replace(",", "")) for text in page.locator(".context strong").all_inner_texts()) == 16384


def test_a_user_who_is_away_is_told_when_a_run_asks_and_when_it_ends(page, console):
    console.script(call("bash", command="touch notified"), "Touched.")
    page.evaluate(f"() => {{ {AWAY} }}")
    say(page, "Touch it")
    expect(page).to_have_title("(1) Needs you · inhouse")
    press(page, "Allow once")
    expect(page).to_have_title("(1) Done · inhouse")
    assert page.evaluate("shown") == ["Needs you · inhouse: Touch it", "Done · inhouse: Touch it"]
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page).to_have_title("inhouse")
