"""Killing a session at random moments, and resuming it. The suite and scripts/measure/kills.py both use this."""

import json
import os
import signal
import time

from inhouse.agent import log
from inhouse.agent.context.view import view
from inhouse.agent.events import Finished, Replied, RunStarted
from tests.scripted import PATIENCE, call
from tests.trees import tree

CHECK = "test -e end"
EVENTS = 20
"""An undisturbed run has more events than this."""


def replies(past):
    """Return what a model would go on with. It asks for no call twice, so a repeated line was run twice."""
    script = [
        call("bash", command="echo 1 >> effects; rm -r src; sleep 0.02; echo 2 >> effects"),
        call("write", path="src/new.txt", content="new\n"),
        call("bash", command="echo 3 >> effects; chmod +x a.txt"),
        call("edit", path="a.txt", old="one", new="two"),
    ]
    made = sum(isinstance(event, Replied) for event in past)
    ends = [text for n in range(made, made + 3) for text in (call("write", path="end", content=str(n)), "Done.")]
    return script[made:] + ends


def kill_and_resume(inhouse, chance, kills):
    """Return the type of the last event at each kill. One that came after the run's end is not counted."""
    (inhouse.project / "src").mkdir()
    for name in ("a.txt", "src/b.txt"):
        (inhouse.project / name).write_bytes(b"one\r\n")
    original = tree(inhouse.project)
    past = []
    recorded = b""
    moments = []
    while not (past and isinstance(past[-1], Finished)):
        command = ["resume"] if past else ["run", "Work.", "--check", CHECK]
        process = inhouse.start(*command, "--json", replies=replies(past))
        shown = []
        is_killed = len(moments) < kills
        if is_killed:
            shown = [process.stdout.readline() for _ in range(chance.randrange(1, EVENTS // kills + 1))]
            time.sleep(chance.uniform(0, 0.03))
            os.kill(process.pid, signal.SIGKILL)
        shown += process.stdout.readlines()
        process.wait(PATIENCE)
        run = inhouse.finish(process)
        assert is_killed or run.status == 0, run.err
        (file,) = inhouse.logs
        now = file.read_bytes()
        past = list(log.read(file))
        assert now.startswith(recorded), "the log was rewritten"
        assert all(line in now for line in shown), "an event that was shown is lost"
        recorded = now[: now.rfind(b"\n") + 1]
        if not isinstance(past[-1], Finished):
            moments.append(json.loads(recorded.splitlines()[-1])["type"])
            if chance.random() < 0.3:  # A kill inside one write is too rare to wait for.
                with file.open("ab") as torn:
                    torn.write(b'{"type": "replied", "mess')
    assert (past[-1].outcome, past[-1].check) == ("done", "passed")
    assert sum(isinstance(event, RunStarted) for event in past) == 1
    effects = (inhouse.project / "effects").read_text().split() if (inhouse.project / "effects").exists() else []
    assert effects == sorted(set(effects)), "a side effect was run twice"
    messages = view(past).steps
    asked = [call.id for message in messages for call in message.calls]
    assert [message.call_id for message in messages if message.role == "tool"] == asked
    undone = inhouse("undo")
    assert (undone.status, tree(inhouse.project)) == (0, original), undone.out
    return moments
