"""Bare inhouse, through a pseudo-terminal."""

import json
import re
import signal
import subprocess

from inhouse.agent import log
from inhouse.agent.events import Finished
from inhouse.runtime.display.screen.markdown import rendered
from tests.models import loopback
from tests.models.mock_hub import MockHub
from tests.runtime.cli.test_output import ESCAPES
from tests.screens import CTRL_C, CTRL_D, CTRL_O, CTRL_U, END, ENTER, ESCAPE, LEFT, SHIFT_TAB, UP, Screen
from tests.scripted import Scripted, call

ASK_FIRST = '[[rule]]\ntool = "{}"\ndecision = "ask"\nreason = "Mind it."\n'
COLOUR = re.compile(rb"\x1b\[(?:\d+;)*(?:[349]\d|10\d)[;m]")


def outcomes(inhouse):
    ends = [event for file in inhouse.logs for event in log.read(file) if isinstance(event, Finished)]
    return [end.outcome for end in sorted(ends, key=lambda end: end.at)]


def prompts(inhouse):
    return [request["prompt"] for request in inhouse.requests]


def test_a_task_with_an_approval_then_a_cancel_and_an_undo(inhouse):
    (inhouse.home / "permissions.toml").write_text(ASK_FIRST.format("edit") + ASK_FIRST.format("bash"))
    (file := inhouse.project / "my calc.py").write_text("a + b\n")
    replies = [
        call("bash", command="rm 'my calc.py'"),
        call("edit", path=file.name, old="a + b", new="a * b"),
        "It **multiplies** now:\n\n- see `__init__.py`",
        Scripted("Let me see about that", "hang"),
        "Four.",
        call("bash", command="touch never"),
    ]
    with Screen(inhouse, replies=replies) as screen:
        screen.ready("inhouse 0.", "scripted.gguf · sandbox ")
        screen.press("Mend @clc")
        screen.wait("@clc", "my calc.py")
        screen.press(ENTER)
        screen.wait('Mend @"my calc.py"')
        screen.press(ENTER)
        screen.wait("wants to run a command", "│ rm 'my calc.py'", "Mind it.", "Go ahead?")
        screen.press(f"No. edit it{ENTER}y{ENTER}")  # What is left over must not answer the next question.
        screen.wait("wants to edit my calc.py", "│ -a + b", "│ +a * b", "Go ahead?")
        assert (file.read_text(), screen.colour_of("-a + b"), screen.colour_of("+a * b")) == ("a + b\n", "red", "green")
        screen.press(f"y{ENTER}")
        screen.ready(
            "❯ y", "● edit my calc.py · step 1", "It multiplies now:", "• see __init__.py", "Modified my calc.py +1 -1"
        )
        assert 'Task: Mend "my calc.py"' in prompts(inhouse)[0] and "refused. edit it" in prompts(inhouse)[1]

        screen.press(f"Think{ENTER}")
        screen.wait("❯ Think", "Let me see", "Esc interrupts", "% of ", " tok/s · sandbox ")
        screen.press(f"Just answer{ENTER}")
        screen.wait("Just answer · queued")
        screen.press(ESCAPE)
        screen.ready("Let me see", "Interrupted.", "Just answer", "Four.")
        assert "Discarded" not in screen.text
        assert "It **multiplies** now" in prompts(inhouse)[-1]

        screen.press(f"Touch{ENTER}")
        screen.wait("│ touch never", "Go ahead?")
        screen.press(ESCAPE)
        screen.ready("○ bash touch never · not finished", "Interrupted.")
        screen.say("/diff", "/diff", "+a * b")
        screen.say("/undo", "Restored my calc.py", "Undone.")
        screen.say("/undo", "has no changes")
        screen.press(CTRL_D)
        assert screen.end() == 0
    assert (file.read_text(), list(inhouse.project.iterdir())) == ("a + b\n", [file])
    assert outcomes(inhouse) == ["done", "interrupted", "done", "interrupted"]


def test_typing_steers_a_turn_and_what_waits_can_be_taken_back(inhouse):
    (inhouse.project / "notes.txt").write_text("Use tabs.\n")
    (inhouse.project / "notes.md").touch()
    wait = call("bash", command="until test -e go; do sleep 0.05; done")
    with Screen(inhouse, replies=[wait, "Tabs it is.", "Later indeed."]) as screen:
        screen.ready()
        screen.press(f"Work{ENTER}")
        screen.wait("until test", "Esc interrupts")
        screen.press("Mind @nots\t")
        screen.wait("❯ Mind @notes.md", "notes.md  notes.txt")
        screen.press(f"\t\x7f\\{ENTER}pleas{LEFT * 5}oh, {END}e{ENTER}Delete it all{ENTER}")
        screen.wait("Up takes back", "Mind notes.txt oh, please · queued", "Delete it all · queued")
        screen.press(UP)
        screen.wait("please · queued\n❯ Delete it all\n")
        screen.press(f"{CTRL_U}/check true{ENTER}Later{ENTER}half")
        screen.wait("/check true · after this turn", "Later · after this turn", "❯ half")
        (inhouse.project / "go").touch()
        screen.wait("● bash", "❯ Mind notes.txt\n  oh, please", "Tabs it is.", "passes: true", "Later indeed.", "Done.")
        screen.wait("Done.", "❯ half")
    first, second, third = prompts(inhouse)
    assert second.startswith(first + wait) and "Use tabs." in second and "Mind notes.txt\noh, please" in second
    assert "Later" not in second and "Task: Later" in third and "Delete" not in third


def test_rewinding_forks_the_conversation_and_what_was_left_can_be_resumed_and_redone(inhouse):
    def files():
        return "".join(sorted(file.name for file in inhouse.project.iterdir()))

    replies = [reply for name in "abcd" for reply in (call("write", path=name, content=name), f"Wrote {name}.")]
    with Screen(inhouse, replies=[*replies, "Still here.", "Forked."], rows=300) as screen:
        screen.ready()
        screen.say("/rewind", "no turn yet")
        for name in "abc":
            screen.say(f"Make {name}", f"Wrote {name}.")
        screen.say("/rewind", " 1  Make a", " 3  Make c")
        screen.say("/rewind 4", "There is no turn 4")
        screen.say("/rewind 2 all", "does not take 'all'")
        screen.press(f"/rewind 2{ENTER}")
        screen.wait("Removed c", "Removed b", "before turn 2", "❯ Make b\n─")
        screen.say("ig d", "Wrote d.")
        assert files() == "ad" and "Wrote a." in prompts(inhouse)[-1] and "Wrote b." not in prompts(inhouse)[-1]
        screen.say("/rewind 1 files", "Removed d", "Removed a")
        screen.say("/redo", "/redo", "Restored a", "Redone.")
        screen.say("/resume 1", "/resume 1", "Wrote c.")
        screen.say("/redo", "/resume 1", "Restored b")
        screen.say("And?", "Still here.")
        assert files() == "ab" and "Wrote c." in prompts(inhouse)[-1] and "undone changes to c." in prompts(inhouse)[-1]
        screen.press(f"/rewind 2 conversation{ENTER}")
        screen.wait("/rewind 2 conversation", "❯ Make b\n─")
        screen.say(f"{CTRL_U}/fork", "/fork", "copy")
        screen.say("Again", "Forked.")
        screen.say("/resume", "Forked.", "Make a", "(fork) Make big d")
    assert files() == "ab" and "Wrote b." not in prompts(inhouse)[-1] and "have changed b." in prompts(inhouse)[-1]
    with Screen(inhouse, "--continue") as screen:
        screen.ready("Wrote a.", "Again", "Forked.")
        assert "Wrote b." not in screen.text


def test_the_whole_diff_the_context_the_effort_and_the_bell(inhouse):
    (inhouse.home / "permissions.toml").write_text(ASK_FIRST.format("write"))
    (inhouse.project / "a").write_text("zero\n")
    edits = [call("bash", command=f"echo {word} > a") for word in ("one", "two")]
    replies = [edits[0], "First.", edits[1], call("write", path="b", content="bee\n"), "Second."]
    with Screen(inhouse, replies=replies, bell_seconds=0, context=32768) as screen:
        screen.ready()
        screen.say("/context", "nothing is counted")
        screen.say("/diff all", "has no changes")
        screen.say("/think hard", "It takes: none, low")
        screen.say("One", "First.")
        screen.say("/think none", "thinking is none")
        screen.press(f"Two{ENTER}")
        screen.wait("Go ahead?")
        assert screen.raw.count(b"\a") == 2
        screen.say("y", "Second.")
        screen.say("/diff all", "Second.", "/diff all", "-zero\n+two", "+bee")
        screen.say("/context", "Second.", "Free")
        rows = {name: int(n.replace(",", "")) for n, name in re.findall(r"(?m)^ +([\d,]+)  (\w+)", screen.text)}
    assert (rows["Instructions"], rows["Replies"]) == (len(prompts(inhouse)[0].encode()), len("".join(replies)) + 5)
    assert sum(rows.values()) == 32768 and len(inhouse.loads) == 1
    assert [prompt.endswith("</think>\n\n") for prompt in prompts(inhouse)] == [False] * 2 + [True] * 3


def test_without_colour_escapes_stay_text_and_nothing_is_wider_than_the_screen(inhouse):
    inhouse.environment["NO_COLOR"] = "1"
    (inhouse.project / "odd").write_text(f"{ESCAPES}\n")
    replies = [
        call("bash", command=f"cat odd; seq 30 # {'long ' * 40}"),
        f"{ESCAPES} &#x202e; [a link](http://example.invalid) <b>\n\n{'word ' * 40}\n\n"
        f"```python\nx = '{'y' * 100}'\n```",
        Scripted("Well, well", "die"),
    ]
    with Screen(inhouse, replies=replies) as screen:
        screen.ready()
        screen.say("!cat odd; exit 3", r"\x1b[2J", "Exit status 3")
        screen.say("!!echo $((6 * 7))1", "421")
        screen.say(
            "\x1b[200~One\r\ntwo\x1b[201~",
            "● bash cat odd",
            r"│ \x1b[2J",
            "28 more lines",
            "(http://example.invalid) <b>",
        )
        assert "Task: One\ntwo\n\nI ran this, and its exit status was 3" in prompts(inhouse)[0]
        assert "421" not in prompts(inhouse)[0]
        turn = screen.text.partition("● bash")[2].partition("─")[0].splitlines()[1:]
        assert all(line.startswith("  ") for line in turn if line) and "".join(turn).count("y") >= 100
        screen.press(f"draft{CTRL_O}")
        screen.wait("/show", "│ 17", "❯ draft\n─")
        screen.press(CTRL_C)
        screen.ready()
        screen.say("/hepl", "Did you mean /help?")
        (skill := inhouse.project / ".inhouse/skills/tidy").mkdir(parents=True)
        (skill / "SKILL.md").write_text("---\ndescription: Tidy up.\n---\nTidy.")
        screen.say("/help", "/compact", "/tidy", "Ctrl-J")
        screen.say("/resume 7", "no conversation 7")
        screen.say("/model nonesuch", "nonesuch", "nonesuch")
        screen.say("/check true", "── check: true ─")
        screen.say("Die", "Not done", "out of memory")
        screen.process.send_signal(signal.SIGTERM)
        assert screen.end() == 130
        assert not COLOUR.search(screen.raw)
        assert not re.search(rb"\x1b\[2J|\x1b\]|\xe2\x80\xae", screen.raw)


def test_a_conversation_is_resumed_planned_compacted_and_given_another_model(inhouse):
    (other := inhouse.engine / "other.gguf").write_bytes(inhouse.model.read_bytes())
    assert inhouse("run", "Say one.", replies=["One."]).status == 0
    (typed := inhouse.home / "typed").mkdir()
    with Screen(inhouse, "--continue", replies=["Step 1.", "Carried out."]) as screen:
        screen.ready("Say one.", "One.")
        screen.say("/new", "new conversation")
        screen.say("/resume", " 1  ", "Say one.")
        screen.say("/resume 1", "/resume 1", "Say one.", "One.")
        screen.say("/memory add Bananas are bent", "bananas")
        screen.say("/memory", "/memory\n", "Bananas are bent")
        screen.say(f"/model {other}", "The model is other.gguf")
        screen.say("/comp", "from a summary")
        screen.press(SHIFT_TAB)
        screen.ready("── plan first ─")
        screen.press(f"Two{ENTER}")
        screen.wait("Step 1.", "That is the plan", "[e]dit")
        screen.press(f"y{ENTER}")
        screen.ready("Carried out.")
        screen.press(UP)
        screen.wait("Carried out.", "❯ Two")
        screen.press(CTRL_C * 3)
        assert screen.end() == 0
    assert "User: Say one.\nYou: One." in prompts(inhouse)[0] and str(other) in inhouse.loads[-1].values()
    assert json.loads(next(typed.iterdir()).read_text())["lines"][:2] == ["Two", "/comp"]


def test_piped_input_joins_the_task_and_the_terminal_is_still_asked(inhouse):
    (inhouse.home / "permissions.toml").write_text(ASK_FIRST.format("bash"))
    replies = [call("bash", command="echo a > a"), call("bash", command="echo a > a"), "Looks fine."]
    with (
        subprocess.Popen(["printf", r"\357\273\277-old\r\n```\r\n"], stdout=subprocess.PIPE) as diff,
        Screen(inhouse, "run", "Review this", replies=replies, piped=diff.stdout) as screen,
    ):
        screen.wait("Go ahead?")
        screen.press(f"a{ENTER}")
        assert screen.end() == 0
    assert "Task: Review this\n\n``````\n-old\n```\n``````" in prompts(inhouse)[0]
    assert [screen.text.count(words) for words in ("Go ahead?", "Looks fine.", "│ +a", "Added a")] == [1] * 4


def test_a_first_run_says_what_it_found_and_would_fetch_and_takes_no_for_an_answer(inhouse):
    with loopback.serving(MockHub()) as url:
        inhouse.environment["HF_ENDPOINT"] = url
        with Screen(inhouse, model=None) as screen:
            screen.wait("Found", "RAM free", "Model", "the best", "Download", "iB", "Go ahead?")
            screen.press(f"n{ENTER}")
            screen.wait("Nothing was downloaded")
            assert screen.end() == 1
    assert not list(inhouse.paths.models.glob("*"))


def test_a_table_that_is_too_wide_loses_nothing():
    lines = rendered(f"| File | Why |\n|---|---|\n| {'z' * 90} | {'so ' * 30} |", 60)
    assert "".join(line.plain for line in lines).count("z") == 90


def test_a_conversation_with_a_damaged_turn_is_continued_with_the_others(inhouse):
    with Screen(inhouse, replies=["First answer.", "Second answer.", "Third answer."]) as screen:
        screen.ready("inhouse 0.")
        for task in ("First", "Second", "Third"):
            screen.say(task, f"{task} answer.")
        screen.press(CTRL_C * 3)
        assert screen.end() == 0
    (damaged,) = (log for log in inhouse.logs if "Second answer." in log.read_text())
    damaged.write_text(damaged.read_text().splitlines()[0] + "\noops\n")
    with Screen(inhouse, "--continue", replies=["Fourth answer."]) as screen:
        screen.ready("Line 2 of", "Third answer.")
        screen.say("Fourth", "damaged", "Fourth answer.")
    assert "First answer." in prompts(inhouse)[0] and "Third answer." in prompts(inhouse)[0]


def test_a_new_conversation_has_no_permission_secret_or_scratch_file_of_the_last(inhouse):
    (inhouse.home / "permissions.toml").write_text(ASK_FIRST.format("bash"))
    count = call("bash", command="echo >> /tmp/runs; echo $(wc -l < /tmp/runs) runs")
    with Screen(inhouse, replies=[count, count, "Twice.", count, "Once."]) as screen:
        screen.ready()
        screen.press(f"Count with ghp_{'a1B2c3' * 6}{ENTER}")
        screen.wait("Go ahead?")
        screen.say("a", "2 runs", "Twice.")
        screen.say("/new Count anew", "/new takes nothing after it.")
        screen.say("/compact Keep the count", "/compact takes nothing after it.")
        screen.say("/new", "This is a new conversation.")
        screen.press(f"Count anew{ENTER}")
        screen.wait("Count anew", "Go ahead?")
        screen.say("y", "1 runs", "Once.")
    assert len(list(inhouse.home.glob("sessions/*.secrets.json"))) == 1
