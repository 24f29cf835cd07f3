"""Pulls and loads that go wrong, in real Chromium."""

import pytest
from playwright.sync_api import expect

from tests.models.mock_hub import REPOSITORY
from tests.runtime.console.using import press, visit
from tests.scripted import wait_until


@pytest.fixture
def console(own_console):
    return own_console


def test_a_stalled_pull_is_stopped_and_retried_and_needs_no_embedder(page, console):
    weights = console.hub.files["m-Q4_K_M.gguf"] = console.inhouse.model.read_bytes()
    half = len(weights) // 2 + 1
    console.hub.cuts, console.hub.stalls = [len(weights), half], True  # The first request only reads the dimensions.
    visit(page, "Models")
    page.get_by_label("Model", exact=True).fill(REPOSITORY)
    press(page, "Pull by name")
    press(page.get_by_role("dialog"), "Pull")
    pull = page.get_by_role("list", name="Pull")
    expect(pull).to_contain_text("50%")
    press(pull, "Stop")
    expect(pull).to_contain_text("Stopped")
    assert console.hub.starts == [0, 0]  # It did not wait for the stalled request to time out, and repeat it.
    press(pull, "Retry")
    expect(pull).to_contain_text("It is ready to use offline.")
    expect(pull).to_contain_text("memory is searched by words alone")
    assert console.hub.starts[-1] == half
    expect(page.get_by_role("button", name="Load", exact=True)).to_have_count(1)

    page.get_by_label("Model", exact=True).fill("acme/absent")
    console.hub.refusal = (404,)
    press(page, "Pull by name")
    press(page.get_by_role("dialog"), "Pull")
    expect(pull.locator(".bad")).to_contain_text("acme/absent")
    expect(pull.get_by_role("button", name="Retry")).to_be_visible()


def test_a_load_that_hangs_is_cancelled_and_one_that_was_cut_is_planned_afresh(page, console):
    inhouse = console.inhouse
    planned = inhouse.loads[0]
    visit(page, "Models")
    row = page.get_by_role("listitem").filter(has_text=inhouse.model.name)
    press(row, "Unload")
    console.script(loading="hang")
    press(row, "Load")
    wait_until((inhouse.engine / "waiting").exists, console.process)
    press(row, "Cancel")
    expect(page.locator(".toast")).to_contain_text("was cancelled")

    console.script(loading="die once")
    (inhouse.engine / "loads.jsonl").write_text("")
    press(row, "Load")
    expect(row).to_contain_text("Memory ran out")
    press(row, "Unload")
    press(row, "Load")
    expect(row.locator(".badge")).to_have_text("loaded")
    expect(row).not_to_contain_text("Memory ran out")
    contexts = [int(load["--ctx-size"]) for load in (planned, *inhouse.loads)]
    assert contexts[0] == contexts[1] == contexts[3] > contexts[2]
