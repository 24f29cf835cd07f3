"""Images on their way to the model, which is a mock endpoint where it has to see."""

import asyncio
import base64
import io
import itertools
import json
import re
import shutil

import acp
import pytest
from acp import schema
from PIL import Image, ImageColor

from inhouse.agent.events import Compacted, RunStarted, Shortened, ToolFinished
from inhouse.runtime.repl.pasting import pasted
from inhouse.runtime.sdk import Agent, Picture, Problem, events
from inhouse.runtime.session import attached_images
from inhouse.serving.images import CANNOT_SEE, prepare_image
from tests.documents import pdf
from tests.models import loopback
from tests.pictures import picture
from tests.runtime.mcp_client.plugging import local, write_list
from tests.runtime.test_acp import Editor, agent_for
from tests.screens import CTRL_D, ENTER, Screen
from tests.scripted import call
from tests.scripted_engine import image_text
from tests.scripted_models import write_projector
from tests.serving.test_endpoint import Server, delta, fragment, streamed

COLOURS = {ImageColor.getrgb(name): name for name in ("red", "lime", "blue", "white")}
DENY = '[[rule]]\npath = "**/private/**"\ndecision = "deny"\nreason = "Mine."\n'


class SeeingModel(Server):
    """It gives its `replies` in turn: a text, a tool's name with its arguments, or a function that returns one."""

    def __init__(self):
        super().__init__()
        self.replies = []
        self.answer = self._next_reply

    def _next_reply(self, body):
        reply = self.replies.pop(0) if self.replies and body.get("tools") else "Done."
        reply = reply() if callable(reply) else reply
        text = re.sub(r'"data:[^"]*"', "", json.dumps(body))
        count = len(text) // 4 + sum(image.width * image.height // 800 for image in images_in(body))
        usage = {"choices": [], "usage": {"prompt_tokens": count, "completion_tokens": 9}}
        if isinstance(reply, str):
            return streamed(delta("stop", content=reply), usage)
        return streamed(fragment(json.dumps(reply[1]), reply[0], index=0, id="1"), delta("tool_calls"), usage)

    @property
    def steps(self):
        return [body for body in self.bodies if "question for the record" not in json.dumps(body["messages"][-1])]

    @property
    def seen(self):
        """Return the colours of the images in the last step's request."""
        return [COLOURS[image.getpixel((0, 0))] for image in images_in(self.steps[-1])]

    @property
    def text(self):
        return json.dumps(self.steps[-1]["messages"])


def images_in(body):
    parts = [
        part for message in body["messages"] if isinstance(message["content"], list) for part in message["content"]
    ]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


@pytest.fixture
def model(inhouse):
    model = SeeingModel()
    with loopback.serving(model) as url:
        inhouse._settings |= {"endpoint": url, "model": "seeing"}
        for colour in COLOURS.values():
            (inhouse.project / f"{colour}.png").write_bytes(picture(colour))
        yield model


def stored_images(inhouse):
    return sorted(inhouse.paths.sessions.glob("*/images/*"))


def encoded(colour):
    return base64.b64encode(picture(colour)).decode()


def test_images_are_stored_once_kept_by_later_turns_exported_and_deleted_with_the_session(inhouse, model):
    outside = inhouse.user / "my café.png"
    outside.write_bytes(picture("lime"))
    model.replies = [("read", {"path": "blue.png"}), ("read", {"path": "red.png"})]
    first = inhouse("run", 'Are @red.png and @"~/my café.png" like @new.png?')
    assert (first.status, model.seen) == (0, ["red", "lime", "blue", "red"])
    assert "Attached: image of 64x48" in first.err and "There is no file new.png" in first.err
    assert len(stored_images(inhouse)) == 3 and encoded("red")[:30] not in inhouse.logs[0].read_text()
    assert {file.stat().st_mode & 0o777 for file in stored_images(inhouse)} == {0o600}
    page = inhouse("export", "--html", "-").out
    assert page.count('<img src="data:image/png;base64,') == 4

    (inhouse.project / "red.png").unlink()
    inhouse("-p", "--continue", "And @white.png?")
    assert model.seen == ["red", "lime", "blue", "red", "white"]
    assert len(stored_images(inhouse)) == 4

    assert inhouse("sessions", "delete", first.of(RunStarted)[0].session, "--yes").status == 0
    assert not list(inhouse.paths.sessions.rglob("*.png"))


def test_a_resumed_run_has_its_images_and_goes_on_without_those_that_are_gone(inhouse, model):
    model.replies = [("read", {"path": "blue.png"})]
    assert inhouse("run", "What is in @red.png?", max_steps=1).end.outcome == "limit"
    (inhouse.project / "red.png").unlink()
    assert (inhouse("resume").status, model.seen) == (0, ["red", "blue"])
    shutil.rmtree(stored_images(inhouse)[0].parent)
    assert (inhouse("-p", "--continue", "And now?").status, model.seen) == (0, [])
    assert "its file has been deleted" in model.text


def test_a_local_models_prompt_only_grows_with_images_in_it(inhouse):
    write_projector(inhouse.model)
    for colour in ("red", "blue"):
        (inhouse.project / f"{colour}.png").write_bytes(picture(colour))
    first = inhouse("run", "What is in @red.png?", replies=[call("read", path="blue.png"), "Red."])
    prompts = first.prompts + inhouse("-p", "--continue", "And the other?", replies=["Blue."]).prompts
    assert all(later.startswith(earlier) for earlier, later in itertools.pairwise(prompts))
    shown = [image_text(prepare_image(picture(colour))[1]) for colour in ("red", "blue")]
    assert [[prompt.count(each) for each in shown] for prompt in prompts] == [[1, 0], [1, 1], [1, 1]]
    assert "cannot see" not in first.err


def test_a_model_that_cannot_see_is_told_so_as_is_the_user(inhouse):
    (inhouse.project / "shot.png").write_bytes(picture())
    run = inhouse("run", "What is in @shot.png?", replies=[call("read", path="shot.png"), "I cannot see it."])
    assert (run.status, [prompt.count(CANNOT_SEE) for prompt in run.prompts]) == (0, [1, 2])
    assert run.err.count("This model cannot see images") == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [("private/a.png", "off limits"), ("link.png", "off limits"), ("cut.png", "cut short"), ("a.jpg", "really a PNG")],
)
def test_a_closed_or_bad_image_is_refused_to_the_user_and_to_the_model(inhouse, model, name, cause):
    (inhouse.home / "permissions.toml").write_text(DENY)
    (inhouse.project / "private").mkdir()
    (inhouse.project / "private/a.png").write_bytes(picture())
    (inhouse.project / "link.png").symlink_to("private/a.png")
    (inhouse.project / "cut.png").write_bytes(picture(word="Word")[:-60])
    (inhouse.project / "a.jpg").write_bytes(picture())
    refused = inhouse("run", f"Compare @red.png with @{name}")
    assert refused.status > 1 and cause in refused.err and not model.bodies
    model.replies = [("read", {"path": name})]
    (result,) = inhouse("run", "Look around").of(ToolFinished)
    assert result.error and (cause in result.output or "Mine." in result.output)
    assert not model.seen and not stored_images(inhouse)


def test_a_pdf_is_text_unless_it_is_a_scan_or_a_page_is_asked_for(inhouse, model):
    (inhouse.project / "a.pdf").write_bytes(pdf("One", "Two", "password=hunter2hunter2X9"))
    (inhouse.project / "scan.pdf").write_bytes(pdf("", ""))
    reads = [{"path": "a.pdf", "page": page} for page in (0, 2, 3, 4)] + [{"path": "scan.pdf"}]
    model.replies = [("read", arguments) for arguments in reads]
    text, second, secret, missing, scan = inhouse("run", "Look around").of(ToolFinished)
    assert "Two" in text.output and not text.images
    assert "Page 2 of 3" in second.output and "Page 1 of 2" in scan.output
    assert "has a secret" in secret.output and "its last is page 3" in missing.output
    written, blank = images_in(model.steps[-1])
    assert (written.height, written.getextrema()[0][0] < 99, blank.getextrema()[0][0]) == (1600, True, 255)


def test_old_images_are_dropped_before_any_text_and_can_be_read_again(inhouse, model):
    (inhouse.project / "notes.txt").write_text("A line of notes.\n" * 60)
    for number in range(5):
        (inhouse.project / f"{number}.png").write_bytes(picture("blue" if number else "lime", (1920 - number, 1080)))

    def read_again():
        return "read", {"path": model.text.partition("read the path ")[2][:18]}

    model.replies = [("read", {"path": name}) for name in ("notes.txt", "0.png", "1.png", "2.png", "3.png", "4.png")]
    model.replies.append(read_again)
    run = inhouse("run", "Which is like @red.png?", context=18000)
    assert [event.only_images for event in run.of(Shortened)] == [True] and not run.of(Compacted)
    assert model.seen == ["red", "blue", "lime"] and model.text.count("A line of notes.") == 60
    assert "Older images were dropped." in run.err


def test_an_mcp_result_reaches_the_model(inhouse, model):
    write_list(inhouse.home / "mcp.json", own=local())
    model.replies = [("own__picture", {"data": encoded("blue")})]
    inhouse("run", "Look around", tool_tokens=4000)
    assert model.seen == ["blue"]


def test_the_sdk_gives_images_in_tasks_steering_and_results_and_a_fork_keeps_them(model, in_process):
    def screenshot() -> Picture:
        """Take a screenshot."""
        agent.steer("Also this", images=[picture("white")])
        agent.steer("And @cut.png")
        return Picture(picture("blue"))

    (in_process.project / "cut.png").write_bytes(b"\x89PNG")
    (outside := in_process.user / "outside.png").write_bytes(picture("lime"))
    model.replies = [("screenshot", {})]
    with Agent(in_process.project, tools=[screenshot], yes=True) as agent:
        with pytest.raises(Problem, match="outside the workspace"):
            agent.run(f"A task from elsewhere names @{outside}")
        with pytest.raises(Problem, match="no longer kept"):
            agent.run("See [image:0123456789ab]")
        shown = list(agent.stream("Look at @red.png and ```this", images=[outside]))
        assert model.seen == ["red", "lime", "blue", "white"] and "Its images are left out" in model.text
        assert [len(event.images) for event in shown if isinstance(event, events.Steered)] == [1, 0]
        with agent.fork() as fork:
            fork.run("And now?")
        assert model.seen == ["red", "lime", "blue", "white"]


def test_an_editors_images_reach_the_model(inhouse, model):
    (inhouse.home / "permissions.toml").write_text(DENY)
    block = schema.ImageContentBlock(data=encoded("lime"), mime_type="image/png")
    link = schema.ResourceContentBlock(name="red", uri=(inhouse.project / "red.png").as_uri())
    blob = schema.BlobResourceContents(blob=encoded("blue"), mime_type="image/png", uri="untitled:1")
    closed = block.model_copy(update={"uri": (inhouse.project / "private/a.png").as_uri()})

    async def work():
        async with agent_for(Editor(), inhouse) as agent:
            name = (await agent.new_session(cwd=str(inhouse.project), mcp_servers=[])).session_id
            for bad, cause in ((closed, "off limits"), (block.model_copy(update={"data": "AAAA"}), "not a PNG")):
                with pytest.raises(acp.RequestError, match=cause):
                    await agent.prompt(session_id=name, prompt=[bad])
            await agent.prompt(
                session_id=name, prompt=[block, link, schema.EmbeddedResourceContentBlock(resource=blob)]
            )

    asyncio.run(work())
    assert model.seen == ["lime", "red", "blue"]


def test_an_image_is_dropped_on_the_terminal_or_pasted_from_the_clipboard(inhouse, model):
    (dropped := inhouse.user / "Screen shot.png").write_bytes(picture("lime"))
    (clipboard := inhouse.user / "xclip").write_text(f"#!/bin/sh\ncat {inhouse.project}/blue.png\n")
    clipboard.chmod(0o755)
    inhouse.environment |= {"DISPLAY": ":none", "PATH": f"{inhouse.user}:{inhouse.environment['PATH']}"}
    with Screen(inhouse) as screen:
        screen.ready()
        screen.press(f"\x1b[200~'{dropped}' \x1b[201~and \x16")
        screen.wait("[image:")
        screen.press(f"and @red.png{ENTER}")
        screen.ready("Attached: image of 64x48", "Done.")
        screen.press(CTRL_D)
        assert screen.end() == 0
    assert model.seen == ["lime", "blue", "red"]


def test_only_a_paste_of_images_paths_becomes_mentions(tmp_path):
    (file := tmp_path / "it's é.png").touch()
    escaped = str(file).replace(" ", "\\ ").replace("'", "\\'")
    for text in (str(file), escaped, f"{file.as_uri()}\r\n"):
        assert [found[1] for found in attached_images.named_in(f"See{pasted(text)}")] == [f'"{file}"']
    for text in (f"rm {escaped}", "/nowhere/a.png", "it's", "", "a\0.png", "x" * 5000):
        assert pasted(text) == text


def test_a_run_without_images_loads_no_image_library(inhouse):
    (inhouse.project / "a.txt").write_text("Text\n")
    inhouse.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    run = inhouse("run", "What is in a.txt?", replies=[call("read", path="a.txt"), "Text."], daemon=False)
    modules = {line.rpartition("|")[2].strip() for line in run.err.splitlines()}
    assert run.status == 0 and "inhouse.agent.tools.pictures" in modules and "PIL" not in modules
