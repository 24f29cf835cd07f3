"""The page in real Chromium, on the scripted engine."""

from playwright.sync_api import expect

from inhouse.agent import events, log
from inhouse.serving.chat import Call, Message, Usage
from tests.models import loopback
from tests.models.mock_hub import REPOSITORY
from tests.runtime.console.using import press, say, visit
from tests.scripted import Scripted, call, wait_until


def test_a_task_from_approval_to_undo_in_a_tab_that_is_closed_meanwhile(page, tabs, console):
    file = console.project / "units.py"
    file.write_text("a = 1\nb = 2\n")
    touches = call("bash", command="touch no"), call("bash", command="touch yes")
    console.script(
        call("edit", path="units.py", old="b = 2", new="b = 3"), *touches, r"It is **mended**, not ~~bent~~ \*."
    )
    page.get_by_label("Check").fill("grep -q 3 units.py")
    say(page, "Mend the units")
    expect(page.locator(".question")).to_contain_text("touch no")
    page.close()

    page = tabs.new_page()
    page.goto(console.url)
    expect(page).to_have_title("(1) Needs you · inhouse")
    page.get_by_role("link", name="Mend the units").click()
    page.get_by_label("Reason").fill("Not that name")
    press(page, "Refuse")
    expect(page.locator(".question")).to_contain_text("touch yes")
    press(page, "Allow once")
    expect(page.locator(".outcome")).to_contain_text("The check passed.")
    expect(page.locator(".prose strong")).to_have_text("mended")
    expect(page.locator(".prose")).to_have_text("It is mended, not bent *.")
    assert [(console.project / name).exists() for name in ("no", "yes")] == [False, True]
    assert "Not that name" in console.requests[-1]["prompt"]

    page.keyboard.press("3")
    rows = page.locator(".timeline tbody tr")
    steps = ["Check", "Reply edit", "edit units.py", "Your answer Not that name", "Check"]
    expect(rows.locator("th")).to_contain_text(steps)
    first = next(event for event in log.read(console.inhouse.logs[-1]) if isinstance(event, events.Replied)).usage
    counts = [f"{count:,}" for count in (first.new, first.cached, first.generated)]
    assert rows.nth(1).locator("td").all_inner_texts()[2:5] == counts

    visit(page, "Changes")
    pane = page.locator(".files")
    expect(pane.locator(".name")).to_have_text(["units.py", "yes"])
    expect(pane.locator(".removed, .added").locator(".text")).to_have_text(["b = 2", "b = 3"])
    file.write_text("a = 1\nb = 4\n")
    press(page, "Undo")
    press(page.get_by_role("dialog"), "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("Conflict: units.py")
    assert (console.project / "yes").exists()
    press(page, "Overwrite them")
    expect(page.locator(".toast")).to_contain_text("Removed yes")
    assert (file.read_text(), (console.project / "yes").exists()) == ("a = 1\nb = 2\n", False)


def test_a_reply_streams_and_is_stopped_and_a_plan_is_edited_on_a_phone(page, console):
    page.set_viewport_size({"width": 360, "height": 700})
    console.script(Scripted("Let me " + "see" * 40, "hang"), "1. Guess", "Four.")
    say(page, "Add two and two")
    expect(page.locator(".prose")).to_contain_text("Let me see")
    page.keyboard.press("Control+.")
    expect(page.locator(".outcome")).to_contain_text("Stopped")
    wait_until((console.inhouse.engine / "left").exists, console.process)
    page.get_by_label("Mode", exact=True).select_option("plan")
    say(page, "Try again")
    press(page, "Edit")
    page.get_by_role("textbox", name="Plan").fill("1. Count on fingers")
    press(page, "Approve")
    expect(page.locator(".outcome strong")).to_have_text(["Stopped", "Done"])
    assert all(text in console.requests[-1]["prompt"] for text in ("Add two and two", "Count on fingers"))
    assert page.locator(".scroller").evaluate("view => view.scrollWidth") <= 360
    expect(page.get_by_role("link", name="Models")).to_be_hidden()
    press(page, "Menu")
    expect(page.get_by_role("link", name="Add two and two")).to_contain_text("Done")


def test_markup_stays_text(page, console):
    asked = []
    with loopback.serving(lambda exchange: asked.append(exchange.path)) as trap:
        name = '<img src=x onerror="alert(1)"> é\u202e.txt'
        markup = f"<img src={trap}/a><script src={trap}/b></script><b>bold</b>"
        console.script(
            call("write", path=name, content=markup),
            call("bash", command=f"touch '<b>'; echo '{markup}'"),
            f"{markup} ![a]({trap}/c) [b](javascript:alert)\n\n|<b>|\n|-|\n\n```<b>\n{markup}\n```",
        )
        say(page, f"Show {markup}")
        expect(page.locator(".question")).to_contain_text(markup)
        press(page, "Allow once")
        expect(page.locator(".outcome")).to_be_visible()
        page.locator(".call summary").last.click()
        expect(page.locator(".call .output")).to_have_text(markup)
        expect(page.locator(".prose p")).to_contain_text(markup)
        visit(page, "Timeline")
        expect(page.locator(".timeline")).to_contain_text("<img src=x")
        visit(page, "Changes")
        expect(page.locator(".files .name")).to_have_text(["<b>", name.replace("\u202e", "\\u{202e}")])
        expect(page.locator(".files .added .text")).to_have_text(markup)
        assert page.locator("main :is(img, script, b), .runs img, .prose a").count() == 0
    assert not asked


def test_a_run_from_elsewhere_is_followed_with_its_hooks_and_sub_agents(page, console):
    name, task = "20260101-120000-aaaa", Call("task", {"prompt": "Look around"})
    start = events.RunStarted(name, "2026-01-01T12:00:00+00:00", str(console.project), "Old work", None, "m", True)
    inner = (
        events.AttemptStarted(1, 1, (Message("user", "Look around"),)),
        events.ToolFinished(Call("read", {"path": "inner.py"}), "pass"),
        events.Finished("done", "", "Nothing here.", "unchecked", (), 1, Usage(), 1),
    )
    with log.appending(console.inhouse.paths.sessions / f"{name}.jsonl") as record:
        record(start)
        record(events.Instructed(("AGENTS.md",)))
        page.goto(f"{console.url}/#/c/{name}")
        expect(page.locator(".step")).to_contain_text("AGENTS.md")
        record(events.Replied(Message("assistant", calls=(task,), reasoning="Hmm"), Usage()))
        record(events.Hooked("PreToolUse", "lint", "blocked", "Not today"))
        for event in inner:
            record(events.Nested(task.id, "explore", event))
        record(events.ToolFinished(task, "Nothing here."))
    expect(page.locator(".step .verb")).to_have_text(
        ["Instructions", "Thought", "task", "read", "PreToolUse hook blocked"]
    )
    expect(page.locator(".within .prose")).to_contain_text("Nothing here.")
    visit(page, "Timeline")
    expect(page.locator(".timeline tbody th")).to_contain_text(["task Look around", "explore", "read inner.py"])


def test_attempts_that_run_side_by_side_each_have_a_row(page, console):
    name = "20260101-120000-abcd"
    opening = (Message("user", "Try"),)
    with log.appending(console.inhouse.paths.sessions / f"{name}.jsonl") as record:
        record(events.RunStarted(name, "2026-01-01T12:00:00+00:00", str(console.project), "Try", None, "m", True))
        for number, outcome in ((1, "stuck"), (2, "done")):
            for event in (
                events.AttemptStarted(number, 2, opening),
                events.ToolFinished(Call("read", {"path": f"{number}.py"}), "pass"),
                events.Finished(outcome, "", "", "unchecked", (), number, Usage(), 1),
            ):
                record(events.Nested(f"id-{number}", f"attempt {number}", event))
        record(events.AttemptStarted(2, 2, opening, kept_from="id-2", beside=(1,)))
    page.goto(f"{console.url}/#/c/{name}")
    expect(page.locator(".step .verb")).to_have_text(["attempt 1", "attempt 2"])
    expect(page.locator(".divider")).to_have_text(["Kept attempt 2 of 2"])
    expect(page.get_by_role("img", name="Failed")).to_have_count(1)
    page.get_by_text("attempt 1").click()
    expect(page.get_by_text("1.py")).to_be_visible()


def test_markdown(page):
    cases = {
        "a `b` **c** *d* 2 * 3 * 4": "<p>a <code>b</code> <strong>c</strong> <em>d</em> 2 * 3 * 4</p>",
        "# T\r\n---\n> q": "<h3>T</h3><hr><blockquote><p>q</p></blockquote>",
        "2. a\n   - b\n\n3. c": '<ol start="2"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>',
        "- a\n  ````\n  ```\n  # b": '<pre class="code">```\n# b</pre>',
        "a|b\n-|-\n1|2\\|3": "<tr><th>a</th><th>b</th></tr><tr><td>1</td><td>2|3</td></tr>",
        ">" * 50_000: "&gt;" * 40_000,
        "**[`*" * 20_000: "<p>",
    }
    draw = "async text => (await import('./console/page/shared/markdown.js')).markdown(text).innerHTML"
    for text, wanted in cases.items():
        assert wanted in page.evaluate(draw, text)


def test_memories_models_and_plots(page, console):
    home = console.inhouse.home
    (proposed := home / "memory/user/proposed").mkdir(parents=True, exist_ok=True)
    for name in ("Tabs", "Spaces"):
        (proposed / f"{name.lower()}.md").write_text(f"{name} are best")
    visit(page, "Memory")
    press(page.get_by_role("listitem").filter(has_text="Spaces"), "Approve")
    expect(page.get_by_role("button", name="Reject")).to_have_count(1)
    press(page, "Reject")
    expect(page.locator(".note")).to_have_text(["Spaces are best"])
    press(page, "Forget")
    press(page.get_by_role("dialog"), "Forget")
    expect(page.locator(".note")).to_have_count(0)
    page.get_by_label("New note").fill("The port is 8080")
    press(page, "Remember")
    expect(page.locator(".note")).to_have_text(["The port is 8080"])
    assert any("8080" in file.read_text() for file in (home / "memory/projects").rglob("*.md"))
    assert not any("are best" in file.read_text() for file in (home / "memory").rglob("*.md"))

    console.hub.files["m-Q4_K_M.gguf"] = console.inhouse.model.read_bytes()
    visit(page, "Models")
    page.get_by_label("Model", exact=True).fill(REPOSITORY)
    press(page, "Pull by name")
    press(page.get_by_role("dialog"), "Pull")
    row = page.get_by_role("listitem").filter(has_text=REPOSITORY)
    press(row, "Load")
    expect(row.locator(".badge")).to_have_text("loaded")
    assert console.inhouse.loads[-1]["--model"].startswith(str(home / "models"))
    press(row, "Unload")
    expect(row.locator(".badge")).to_have_count(0)

    console.script("Hello.")
    assert console.chat().is_success
    visit(page, "Monitor")
    expect(page.locator(".plot").first).to_contain_text("In use")
    expect(page.locator(".plot").filter(has_text="writing")).to_contain_text("Last reply 1,000 tok/s")


def test_the_key_the_keyboard_and_the_dark(tabs, console):
    page = tabs.new_page()
    page.goto(console.url)
    for key, shown in (("wröng", page.get_by_text("That key is wrong")), (console.key, page.get_by_label("Check"))):
        expect(page.get_by_label("Key", exact=True)).to_be_focused()
        page.keyboard.insert_text(key)
        page.keyboard.press("Enter")
        expect(shown).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    for key in ("Escape", "t", "p", "?"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text("New task")
    page.reload()
    expect(page.get_by_role("heading", name="Monitor")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(23, 25, 28)")
    press(page, "Lock the console")
    page.reload()
    expect(page.get_by_label("Key", exact=True)).to_be_visible()


def test_a_doubt_can_be_accepted_and_the_outcome_says_so(page, console):
    (console.project / "check.sh").write_text("false\n")
    console.script(call("write", path="check.sh", content="true\n"), "Done.")
    page.get_by_label("Check").fill("sh check.sh")
    say(page, "Make the check pass")
    expect(page.locator(".question")).to_contain_text("passes only because of the changes to check.sh")
    press(page, "Accept")
    expect(page.locator(".outcome")).to_contain_text("You accepted that.")


def test_memory_is_live_is_searched_by_meaning_and_keeps_the_focus(page, console):
    visit(page, "Memory")
    expect(page.get_by_text("Nothing is remembered here yet.")).to_be_visible()
    texts = ["The database is PostgreSQL 16", "Indent with tabs"]
    for text in texts:
        console.api.post("/memory", json={"folder": str(console.project), "text": text})
    expect(page.locator(".note")).to_have_count(2)
    for query, found in (("which SQL server do we use", texts[:1]), ("inde", texts[1:])):
        page.get_by_label("Search notes").fill(query)
        expect(page.locator(".note")).to_have_text(found)
    page.get_by_label("Search notes").fill("")
    for following in (page.get_by_role("listitem").filter(has_text=texts[1]), page.get_by_label("New note")):
        press(page.get_by_role("listitem").filter(has_text=texts.pop(0)), "Forget")
        press(page.get_by_role("dialog"), "Forget")
        expect(following).to_be_focused()
