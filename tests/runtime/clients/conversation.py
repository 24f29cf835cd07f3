"""A conversation with a real client, which `inhouse launch` runs with no network but the server."""

import itertools
import json
import subprocess
from urllib.parse import urlsplit

from tests.runtime.api.served import Served
from tests.scripted import Scripted, wait_until


class Conversation:
    """Each turn is a launch of its own, in which the client takes up its last conversation."""

    def __init__(self, inhouse, client):
        self.inhouse, self.client = inhouse, client
        self.served = Served(inhouse)
        self.process = None
        self.exchanges = []
        """Each prompt so far, with the reply that it got."""

    def turn(self, message, *replies):
        """Send a message, and return the prompts to which the model gave these replies."""
        self.send(message, replies)
        return self._finish(replies)

    def turn_with_restart(self, message, reply):
        """Stop the server while the model is at work, and start another at its port, which gives the reply."""
        self.send(message, [Scripted("", then="hang")])
        wait_until((self.inhouse.engine / "waiting").exists, self.process)
        (cut_off,) = self.served.stop().prompts
        self.served = Served(self.inhouse, "--port", str(urlsplit(self.served.url).port), replies=[reply])
        assert self._finish([reply]) == [cut_off]

    def breaks(self):
        """Return what changed in each prompt that does not extend the exchange before it, by the prompt's number."""
        found = {}
        for number, ((prompt, reply), (following, _)) in enumerate(itertools.pairwise(self.exchanges), 1):
            if not following.startswith(before := prompt + reply):
                start = max(sum(itertools.takewhile(bool, map(str.__eq__, before, following))) - 80, 0)
                found[number] = (before[start : start + 240], following[start : start + 240])
        return found

    def launch(self, *arguments, **options):
        ours = self.client.name, "--url", self.served.url, "--no-network"
        self.process = self.inhouse.start("launch", *ours, "--", *arguments, **options)

    def send(self, message, replies):
        self.launch(*(self.client.later if self.exchanges else self.client.first), message, replies=replies)

    def answer(self):
        """Wait for the end of the turn, and return what the client shows the user."""
        run = self.inhouse.finish(self.process)
        assert run.status == 0, run.out[-2000:] + run.err[-2000:]
        return run.out

    def _finish(self, replies):
        texts = [getattr(reply, "text", reply) for reply in replies]
        assert texts[-1].splitlines()[-1] in self.answer()
        prompts = [request["prompt"] for request in self.inhouse.requests]
        assert len(prompts) == len(replies), "The client repeated a request, or left one out."
        self.exchanges += zip(prompts, texts, strict=True)
        return prompts


class StreamedConversation(Conversation):
    """One launch has all the turns, and reads and writes JSON lines."""

    def send(self, message, replies):
        self.events = self.inhouse.engine / "client.jsonl"
        if self.process is None:
            with self.events.open("ab") as output:
                self.launch(*self.client.first, stdin=subprocess.PIPE, output=output)
        self.events.write_text("")
        self.inhouse.script(*replies)
        line = json.dumps({"type": "user", "message": {"role": "user", "content": message}})
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def answer(self):
        wait_until(self._results, self.process)
        return self._results()[0].get("result", "")

    def _results(self):
        whole_lines = self.events.read_text(errors="replace").split("\n")[:-1]
        events = [json.loads(line) for line in whole_lines if line.startswith("{")]
        return [event for event in events if event["type"] == "result"]
