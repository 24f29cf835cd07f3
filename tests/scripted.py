"""Running the real `inhouse` command in a scratch project, against the scripted engine."""

import itertools
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from inhouse.agent.events import Finished
from inhouse.agent.log import from_fields
from inhouse.models.catalog import EMBEDDER, lookup
from inhouse.models.store import Store
from inhouse.runtime.config.paths import Paths, locate
from inhouse.runtime.daemon.link import ask_all
from tests import forking, shared_daemon
from tests.scripted_models import write_capable_model

COMMAND = Path(sys.executable).with_name("inhouse")
PATIENCE = 180
"""How many seconds a test waits for anything. Only a hang should ever take that long."""
INHERITED = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
STORED_EMBEDDER = Store(locate().models).folder(lookup(EMBEDDER))
"""Where `make test` has put the real embedder. Naming it keeps a command from downloading one."""


@dataclass(frozen=True)
class Scripted:
    """A reply of the scripted model. Plain text stands for one that ends properly."""

    text: str
    then: str = "end"
    """What the engine does after the text: "end" the reply, "die" or "hang"."""
    silence: float = 0
    """For how many seconds the engine sends nothing before the text, as if it read a long prompt."""


def call(name, /, **arguments):
    """Return the text of a tool call as the capable model writes it."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


IDLING = ("Done.", call("search", pattern="one"), "Done.", call("search", pattern="two"), "Done.")
"""The replies of a model that knows of a failing check and changes nothing, until that ends its attempt."""
INSISTING = ("Done.", *IDLING)
"""The same, of a model that has yet to be told of the failure."""


def small_call(name, /, **arguments):
    """Return the text of a tool call as the small model writes it, which is SmolLM2's way."""
    return f"<tool_call>{json.dumps([{'name': name, 'arguments': arguments}], ensure_ascii=False)}</tool_call>"


def wait_until(condition, process=None):
    """Wait for the condition to hold. Fail at once if `process`, which should bring that about, has ended."""
    deadline = time.monotonic() + PATIENCE
    while True:
        has_ended = process is not None and process.poll() is not None
        if condition():
            return
        assert not has_ended, f"The process ended with status {process.returncode}: {process.communicate()}"
        assert time.monotonic() < deadline, "The condition never came to hold."
        time.sleep(0.01)


@dataclass(frozen=True)
class Run:
    status: int
    out: str
    err: str
    events: list
    """These are the events that the command added to the logs."""
    requests: list
    """These are the requests as the engine was given them, with `prompt` as text."""

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def end(self):
        assert isinstance(self.events[-1], Finished)
        return self.events[-1]

    @property
    def prompts(self):
        return [request["prompt"] for request in self.requests]


class Inhouse:
    """The command as users get it: a capable model under its grammar, and every setting at its default.

    Keyword arguments are settings: `max_steps=2` sets INHOUSE_MAX_STEPS, and None leaves the variable unset.
    Those given to the constructor hold for every command.
    """

    def __init__(self, folder, **settings):
        self.project = folder / "project"
        self.home = folder / "home"
        self.engine = folder / "engine"
        self.user = folder / "user"
        for place in (self.project, self.home, self.engine, self.user):
            place.mkdir(exist_ok=True)
        self.paths = Paths(self.home.resolve(), self.home.resolve(), self.home.resolve() / "cache")
        self.model = self.engine / "scripted.gguf"
        self.server = self.engine / "llama-server"
        write_capable_model(self.model)
        places = {"home": self.home, "llama_server": self.server, "model": self.model, "embedder": STORED_EMBEDDER}
        self._settings = places | settings
        program = [sys.executable, "-I", Path(__file__).with_name("scripted_engine.py"), self.engine]
        self.server.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, program))} "$@"\n')
        self.server.chmod(0o755)
        self.environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.environment |= {"HOME": str(self.user), "LANG": "C.UTF-8"}
        # A version manager's python3 does not work with another home.
        self.environment["PATH"] = f"{sys.base_prefix}/bin:{self.environment['PATH']}"
        self._usual = dict(self.environment)
        self._processes = []
        self._earlier = {}
        self.answers_aside({"goal": "chat"}, {"status": "done"})

    def __call__(self, *arguments, replies=(), loading="end", **settings):
        """Run the command to its end, with `replies` as the model's script.

        `loading` has the engine "die", "die once" or "hang" before it listens, or be "old", "babbling" or "deaf" to
        grammars.
        """
        if self.environment | {"PATH": ""} != self._usual | {"PATH": ""}:  # Others may count only at a real start.
            return self.finish(self.start(*arguments, replies=replies, loading=loading, **settings))
        self._prepare(replies, loading)
        done = forking.run(arguments, self.project, self.variables(**settings), PATIENCE)
        return self._ended(done.returncode, done.stdout, done.stderr)

    def start(
        self, *arguments, replies=(), loading="end", output=subprocess.PIPE, stdin=subprocess.DEVNULL, **settings
    ):
        """Start the installed program itself, and return its process for `finish` to wait for."""
        self._prepare(replies, loading)
        process = subprocess.Popen(
            [COMMAND, *arguments],
            cwd=self.project,
            env=self.variables(**settings),
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # Even if the tests run under nohup.
        )
        self._processes.append(process)
        return process

    def variables(self, **settings):
        """Return the whole environment of a command."""
        settings = self._settings | settings
        return self.environment | {f"INHOUSE_{k.upper()}": str(v) for k, v in settings.items() if v is not None}

    def script(self, *replies, loading="end"):
        script = [asdict(Scripted(reply) if isinstance(reply, str) else reply) for reply in replies]
        (self.engine / "script.json").write_text(json.dumps({"loading": loading, "replies": script, "at": time.time()}))
        (self.engine / "requests.jsonl").write_text("")

    def answers_aside(self, *answers):
        """Set the JSON objects with which the model answers questions that are asked outside the conversation."""
        (self.engine / "answers.json").write_text(json.dumps(answers))
        (self.engine / "asides.jsonl").write_text("")

    @property
    def asides(self):
        """Return the prompts of those questions."""
        return list(map(json.loads, (self.engine / "asides.jsonl").read_text().splitlines()))

    @property
    def requests(self):
        return list(map(json.loads, (self.engine / "requests.jsonl").read_text().splitlines()))

    @property
    def loads(self):
        """Return the options of each engine that has been started."""
        lines = (self.engine / "loads.jsonl").read_text().splitlines()
        return [dict(itertools.pairwise(json.loads(line))) for line in lines]

    @property
    def daemons(self):
        """Return the status of each daemon that runs for this home."""
        return ask_all(self.paths, "status")

    def finish(self, process):
        outputs = process.communicate(timeout=PATIENCE)
        return self._ended(process.returncode, *outputs)

    def _prepare(self, replies, loading):
        self.script(*replies, loading=loading)
        self._earlier = {log: log.read_bytes().count(b"\n") for log in self.logs}

    def _ended(self, status, *outputs):
        """Return what a command did. Fail the test on a traceback, or if the engine had to refuse a request."""
        out, err = (data.decode() for data in outputs)
        assert "Traceback (most recent call last):\n  File" not in err, err
        refusals = [request["refusal"] for request in self.requests if request["refusal"]]
        assert not refusals, f"The scripted engine refused: {refusals[0]}\n{err}"
        lines = [line for log in self.logs for line in log.read_text().split("\n")[self._earlier.get(log, 0) : -1]]
        return Run(status, out, err, [from_fields(json.loads(line)) for line in lines], self.requests)

    @property
    def logs(self):
        return sorted(self.home.glob("sessions/*.jsonl"))

    def close(self):
        for process in self._processes:
            with process:
                process.kill()
        shared_daemon.leave(self.paths)
        for daemon in self.daemons:
            os.kill(daemon["pid"], signal.SIGTERM)
