"""Background jobs and added folders, in real Chromium."""

import pytest
from playwright.sync_api import expect

from tests import dev_server
from tests.runtime.console.using import press, say, visit
from tests.scripted import call, wait_until
from tests.trees import lay


@pytest.fixture
def console(own_console):
    return own_console


def test_a_dev_server_is_opened_with_its_websocket_and_ended_on_a_phone(page, console, browser):
    page.set_viewport_size({"width": 360, "height": 640})
    port, start = dev_server.starting(console.project)
    console.script(*start, "Serving.", start[1], "Still there.")
    say(page, "Serve it")
    expect(page.locator(".outcome")).to_have_count(1)
    say(page, "Is it up?")
    expect(page.locator(".outcome")).to_have_count(2)
    assert not dev_server.is_served(port)
    press(page, f"Open port {port}")
    with browser.new_page() as tab:
        tab.goto(page.get_by_role("link", name=f"localhost:{port}").get_attribute("href"))
        expect(tab.locator("body")).to_have_text("Reloaded")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    press(page, "End job")
    expect(page.get_by_label("Background jobs")).to_have_count(0)
    assert not dev_server.is_served(port)


def test_a_listed_folder_is_added_and_undo_covers_what_a_job_writes_there_later(page, console):
    lay(twin := console.project.parent / "fork" / console.project.name, {"util.py": "one = 1\n"})
    job = f"cd {twin}; until [ -e go ]; do sleep 0.01; done; echo 'two = 2' >> util.py; sleep 600"
    console.script(
        call("bash", command=job, background=True), "Watching.", call("read", path=f"{twin}/util.py"), "Read."
    )
    say(page, "/add-dir ../engine")
    expect(page.locator(".toast")).to_contain_text("is in no listed one")
    page.get_by_label("Thinking").select_option("low")
    say(page, f"/add-dir {twin}")
    expect(page.get_by_placeholder("Follow up")).to_be_visible()
    expect(page.get_by_label("Thinking")).to_have_value("low")
    say(page, "Watch it")
    expect(page.locator(".outcome")).to_have_count(1)
    (twin / "go").touch()
    wait_until(lambda: "two" in (twin / "util.py").read_text())
    page.get_by_label("Mode", exact=True).select_option("yes")  # The conversation is opened anew.
    say(page, "Read it")
    expect(page.locator(".outcome")).to_have_count(2)
    assert "two = 2" in console.requests[-1]["prompt"]
    visit(page, "Changes")
    expect(page.get_by_text("../fork/project/util.py").first).to_be_visible()
    visit(page, "Chat")
    say(page, "/undo")
    expect(page.locator(".outcome strong").first).to_have_text("Undone")
    assert (twin / "util.py").read_text() == "one = 1\n"
