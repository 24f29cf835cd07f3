"""What a run prints and what it records."""

import json
import os

import pytest

from inhouse.agent.events import Change, Replied
from inhouse.runtime.display.terminal import inert
from tests.scripted import INSISTING, PATIENCE, Scripted, call, wait_until

ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b1m\r\u202e[bold red]"


def test_json_streams_exactly_the_log(inhouse):
    replies = [call("write", path="é.txt", content="a\n"), "Done."]
    run = inhouse("run", os.fsdecode(b"Write caf\xe9."), "--json", "--check", "true", replies=replies)
    (log,) = inhouse.logs
    assert run.out == log.read_text()
    lines = list(map(json.loads, run.out.splitlines()))
    step = "step_started step_finished"
    kinds = f"run_started {step} checked attempt_started replied {step} tool_finished replied {step} checked finished"
    assert [line["type"] for line in lines] == kinds.split()
    assert (lines[0]["format"], lines[0]["session"], lines[0]["constrained"]) == (1, log.stem, True)
    assert run.end.changes == (Change("é.txt", "added", "@@ -0,0 +1 @@\n+a"),)
    assert run.end.usage.generated == sum(reply.usage.generated for reply in run.of(Replied)) > 0


def test_the_log_is_finished_even_if_the_reader_of_the_output_leaves(inhouse):
    wait = call("bash", command="touch made; until [ -e go ]; do sleep 0.01; done")
    process = inhouse.start("run", "Wait.", "--json", replies=[wait, Scripted("", then="hang")])
    wait_until((inhouse.project / "made").exists, process)
    process.stdout.close()
    (inhouse.project / "go").touch()
    process.wait(PATIENCE)
    run = inhouse.finish(process)
    assert run.status != 0
    assert "made" in [change.path for change in run.end.changes]


def test_escapes_from_files_commands_and_the_model_are_shown_not_obeyed(inhouse):
    name = f"a{ESCAPES}.txt"
    (inhouse.project / "a.txt").write_text(f"{ESCAPES}\n")
    replies = [call("read", path="a.txt"), "Done.", call("write", path=name, content=ESCAPES), f"Done.{ESCAPES}"]
    run = inhouse("run", "Look.", "--check", "cat a.txt; ls a*title*", replies=replies)
    assert run.status == 0
    for stream in (run.out, run.err):
        assert stream.replace("\n", "").isprintable()
        assert r"\x1b[2J" in stream
        assert "[bold red]" in stream


def test_the_live_display_obeys_no_escape_and_gives_the_cursor_back(inhouse):
    inhouse.environment |= {"FORCE_COLOR": "1", "TERM": "xterm"}
    run = inhouse("run", "Look.", replies=[Scripted(ESCAPES, then="die")])
    assert r"\x1b[2J" in run.err
    assert "\x1b[2J" not in run.err
    assert run.err.rindex("\x1b[?25h") > run.err.rindex("\x1b[?25l")


def test_a_terminal_that_is_not_utf_8_still_gets_the_result(inhouse):
    inhouse.environment["PYTHONIOENCODING"] = "ascii"
    run = inhouse("run", "Write.", replies=[call("write", path="é.txt", content="→"), "Voilà."])
    assert run.status == 0
    assert r"Added \xe9.txt" in run.out


@pytest.mark.parametrize(("text", "shown"), [("é\t日本\r\nb", "é\t日本\nb"), ("a\rb\b\udce9", r"a\rb\x08\udce9")])
def test_ordinary_text_is_left_alone(text, shown):
    assert inert(text) == shown


def test_a_file_name_cannot_forge_a_line_of_the_report(inhouse):
    replies = [call("write", path="x\nDone. The check passed: false", content="x"), *INSISTING]
    run = inhouse("run", "Work.", "--check", "false", replies=replies)
    assert [line.split()[0] for line in run.out.splitlines()] == ["Added", "Not"]
