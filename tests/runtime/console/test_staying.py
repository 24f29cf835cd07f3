"""What outlasts a visit elsewhere, another tab and a restart of the server, in real Chromium."""

import pytest
from playwright.sync_api import expect

from tests.runtime.console.conftest import Console
from tests.runtime.console.using import say, visit
from tests.scripted import Scripted


@pytest.fixture
def console(own_console):
    return own_console


def test_the_form_is_remembered_for_each_folder_and_namesakes_are_told_apart(page, console):
    folder, mode, check = (page.get_by_label(name, exact=True) for name in ("Folder", "Mode", "Check"))
    names = [f"{console.project.parent.name}/project", "fork/project"]
    expect(folder.locator("option")).to_have_text(names)
    folder.select_option(label=names[1])
    mode.select_option("plan")
    check.fill("make test")
    visit(page, "Memory")
    expect(page.get_by_label("New note")).to_be_visible()
    expect(folder.locator("option")).to_have_text(names)
    visit(page, "New task")
    expect(check).to_have_value("make test")
    expect(mode).to_have_value("plan")
    expect(folder.locator("option:checked")).to_have_text(names[1])
    folder.select_option(label=names[0])
    expect(check).to_have_value("")
    expect(mode).to_have_value("ask")


def test_an_old_link_locks_only_its_own_tab(page, tabs, console):
    other = tabs.new_page()
    other.goto(f"{console.url}/#key=old")
    expect(other.get_by_text("That key is wrong")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Task", exact=True)).to_be_visible()


def test_a_page_says_that_the_server_is_gone_and_then_what_became_of_the_run(page, tabs, console):
    console.script(Scripted("Let me " + "see" * 40, "hang"))
    say(page, "Take your time")
    expect(page.locator(".prose")).to_contain_text("Let me see")
    console.process.kill()
    console.process.wait()
    for place in (".title", ".runs"):
        expect(page.locator(place)).to_contain_text("Disconnected")
    expect(page.locator(".working")).to_be_hidden()
    visit(page, "Timeline")
    again = Console(console.inhouse, console.hub, "--port", console.url.rpartition(":")[2])
    for place in (".title", ".runs"):
        expect(page.locator(place)).to_contain_text("Killed")
    expect(page.locator(".timeline")).to_be_visible()
    expect(page.locator(".lost")).to_be_hidden()
    expect(page.locator(".prose")).to_have_count(0)
    visit(page, "Chat")
    again.script("Back.")
    say(page, "Go on")
    expect(page.locator(".outcome strong")).to_have_text("Done")
    again.api.close()
    again.http.close()
