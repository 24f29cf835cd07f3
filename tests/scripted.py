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

import gguf

from inhouse.agent.events import Finished
from inhouse.agent.log import from_fields
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.daemon.link import ask_all
from tests import forking

COMMAND = Path(sys.executable).with_name("inhouse")
PATIENCE = 180
"""Seconds. Only a hang should ever reach it."""
INHERITED = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Scripted:
    """A reply. Plain text stands for one that ends properly."""

    text: str
    then: str = "end"
    """Or "die", or "hang"."""


def call(name, /, **arguments):
    """The text of a tool call, in the dialect of the scripted model."""
    return f"<tool_call>{json.dumps([{'name': name, 'arguments': arguments}], ensure_ascii=False)}</tool_call>"


def write_model(path, template=CHATML):
    """A GGUF file with a chat template and no tensors, to which the small models' profile applies."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(32768)
    writer.add_chat_template(template)
    writer.add_token_list(["<|im_start|>", "<|im_end|>"])
    writer.add_token_types([gguf.TokenType.CONTROL] * 2)
    writer.add_eos_token_id(1)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


@dataclass(frozen=True)
class Run:
    status: int
    out: str
    err: str
    events: list
    """What the command added to the logs."""
    requests: list
    """As the engine was given them, with `prompt` as text."""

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
    """Keyword arguments are settings: `max_steps=2` sets INHOUSE_MAX_STEPS, and None takes a default here away.

    Aids, memory and the daemon are off and there is one attempt, unless a test asks otherwise.
    """

    def __init__(self, folder):
        self.project, self.home, self.engine, self.user = (folder / n for n in ("project", "home", "engine", "user"))
        for place in (self.project, self.home, self.engine, self.user):
            place.mkdir(exist_ok=True)
        self.paths = Paths(self.home.resolve(), self.home.resolve(), self.home.resolve() / "cache")
        self.model, self.server = self.engine / "scripted.gguf", self.engine / "llama-server"
        write_model(self.model)
        program = [sys.executable, "-I", Path(__file__).with_name("scripted_engine.py"), self.engine]
        self.server.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, program))} "$@"\n')
        self.server.chmod(0o755)
        self.environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.environment["INHOUSE_SAVED_PROMPTS_MIB"] = "0"  # The scripted engine has no state that it could save.
        self.environment |= {"HOME": str(self.user), "LANG": "C.UTF-8"}
        # A version manager's python3 does not work with another home.
        self.environment["PATH"] = f"{sys.base_prefix}/bin:{self.environment['PATH']}"
        self._usual = dict(self.environment)
        self._processes = []
        self._earlier = {}

    def __call__(self, *arguments, replies=(), loading="end", **settings):
        """`loading` has the engine "die", "die once" or "hang" before it listens, or be "old" or "deaf" to grammars."""
        if self.environment != self._usual:  # Some variables count only when a process starts.
            return self.finish(self.start(*arguments, replies=replies, loading=loading, **settings))
        self._prepare(replies, loading)
        done = forking.run(arguments, self.project, self.variables(**settings), PATIENCE)
        return self._ended(done.returncode, done.stdout, done.stderr)

    def start(self, *arguments, replies=(), loading="end", output=subprocess.PIPE, **settings):
        """The installed program itself, for `finish` to wait for."""
        self._prepare(replies, loading)
        process = subprocess.Popen(
            [COMMAND, *arguments],
            cwd=self.project,
            env=self.variables(**settings),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # Even if the tests run under nohup.
        )
        self._processes.append(process)
        return process

    def variables(self, **settings):
        """The whole environment of a command."""
        defaults = {"home": self.home, "llama_server": self.server, "model": self.model}
        settings = defaults | {"aids": "none", "attempts": 1, "memory": False, "daemon": False} | settings
        return self.environment | {f"INHOUSE_{k.upper()}": str(v) for k, v in settings.items() if v is not None}

    def script(self, *replies, loading="end"):
        script = [asdict(Scripted(reply) if isinstance(reply, str) else reply) for reply in replies]
        (self.engine / "script.json").write_text(json.dumps({"loading": loading, "replies": script, "at": time.time()}))
        (self.engine / "requests.jsonl").write_text("")

    @property
    def requests(self):
        return list(map(json.loads, (self.engine / "requests.jsonl").read_text().splitlines()))

    @property
    def loads(self):
        """The options of each engine that has been started."""
        lines = (self.engine / "loads.jsonl").read_text().splitlines()
        return [dict(itertools.pairwise(json.loads(line))) for line in lines]

    @property
    def daemons(self):
        """The status of each that runs for this home."""
        return ask_all(self.paths, "status")

    def finish(self, process):
        outputs = process.communicate(timeout=PATIENCE)
        return self._ended(process.returncode, *outputs)

    def _prepare(self, replies, loading):
        self.script(*replies, loading=loading)
        self._earlier = {log: log.read_bytes().count(b"\n") for log in self.logs}

    def _ended(self, status, *outputs):
        """Fails the test on a traceback, or if the engine had to refuse a request."""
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
        for daemon in self.daemons:
            os.kill(daemon["pid"], signal.SIGTERM)
