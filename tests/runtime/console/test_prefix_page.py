from playwright.sync_api import expect

from tests.runtime.console.using import press, say
from tests.scripted import call


def test_a_prefix_is_offered_and_allowed(page, console):
    console.script(*(call("bash", command=f"echo {word}", outside=True) for word in ("one", "two")), "Said both.")
    say(page, "Speak")
    expect(page.locator(".prefixes code")).to_have_text("echo *")
    press(page, "In this conversation")
    expect(page.locator(".outcome strong")).to_have_text("Done")
    expect(page.get_by_text("You allowed the prefix")).to_have_count(1)
