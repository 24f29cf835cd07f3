"""Attaching images in the page, and seeing them there."""

import base64

from playwright.sync_api import expect

from inhouse.serving.images import CANNOT_SEE
from tests.pictures import picture
from tests.runtime.console.using import press
from tests.scripted import call

GIVE = """(place, [how, encoded]) => {
    const given = new DataTransfer();
    given.items.add(new File([Uint8Array.from(atob(encoded), (each) => each.charCodeAt(0))], "image.png"));
    const options = { bubbles: true, cancelable: true, clipboardData: given, dataTransfer: given };
    place.dispatchEvent(how === "paste" ? new ClipboardEvent(how, options) : new DragEvent(how, options));
}"""


def widths(images):
    return images.evaluate_all("all => Promise.all(all.map((image) => image.decode().then(() => image.naturalWidth)))")


def test_pasted_dropped_and_chosen_images_are_sent_and_shown(page, console):
    (console.project / "plot.png").write_bytes(picture("blue", (404, 200)))
    console.script(call("read", path="plot.png"), "I cannot see them.")
    task = page.get_by_label("Task", exact=True)
    task.fill("What are these? ")
    task.evaluate(GIVE, ["paste", "AAAA"])
    expect(page.get_by_role("alert")).to_contain_text("image.png is not a PNG")
    for how, width in (("paste", 401), ("drop", 402)):
        task.evaluate(GIVE, [how, base64.b64encode(picture(size=(width, 200))).decode()])
    chosen = {"name": "café.jpg", "mimeType": "image/jpeg", "buffer": picture(size=(403, 200), kind="JPEG")}
    page.locator("input[type=file]").set_input_files(chosen)
    expect(page.locator(".composer img")).to_have_count(3)
    task.press("Enter")
    expect(page.locator(".prose")).to_have_text("I cannot see them.")
    expect(page.locator(".notes")).to_contain_text("This model cannot see images")
    assert console.requests[-1]["prompt"].count(CANNOT_SEE) == 4

    page.reload()
    expect(page.locator(".userMessage p")).to_have_text("What are these?")
    expect(page.locator(".turn img")).to_have_count(4)
    assert widths(page.locator(".turn img")) == [401, 402, 403, 404]
    press(page.locator(".call"), "Show the image in full")
    assert widths(page.get_by_role("dialog").locator("img")) == [404]
    assert console.api.get("/images/*").status_code == 404
