import subprocess

import pytest
from playwright.sync_api import expect

from tests.runtime.console.using import press, say
from tests.scripted import call


@pytest.fixture
def console(own_console):
    return own_console


def test_init_and_then_a_commit_whose_edited_message_outlasts_a_failing_hook(page, console):
    def sh(script):
        return subprocess.check_output(["sh", "-ec", script], cwd=console.project, text=True)

    sh("git init -q -b main; git config user.name Ann; git config user.email ann@example.org")
    sh("printf '#!/bin/sh\necho Not yet; rm $0; exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
    console.script(call("write", path="AGENTS.md", content="# Notes\n"), "Drafted.", "Add notes")
    say(page, "/init")
    expect(page.locator(".outcome strong")).to_have_text("Done")
    say(page, "/commit")
    dialog = page.get_by_role("dialog", name="Commit to main?")
    expect(dialog.get_by_label("Commit message")).to_have_value("Add notes")
    expect(dialog.get_by_role("listitem")).to_have_text("Added AGENTS.md")
    dialog.get_by_label("Commit message").fill("Describe the project")
    press(dialog, "Commit")
    expect(dialog.get_by_role("alert")).to_contain_text("Not yet")
    press(dialog, "Commit")
    expect(page.locator(".turns").get_by_text("Committed ")).to_be_visible()
    assert sh("git log --format=%s --name-only").split() == ["Describe", "the", "project", "AGENTS.md"]
