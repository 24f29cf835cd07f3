"""The real `inhouse serve`, on a free port."""

import re
import signal

import anthropic
import httpx
import ollama
import openai

from tests.scripted import PATIENCE

WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer", "multipleOf": 7}},
    "required": ["city"],
}
FUNCTIONS = [
    {"name": "weather", "description": "The forecast.", "parameters": WEATHER},
    {"name": "clock", "description": "The time.", "parameters": {"type": "object", "properties": {}}},
]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
HELLO = [{"role": "user", "content": "Hello."}]


class Served:
    def __init__(self, inhouse, *flags, embedder=None, **options):
        self.inhouse, self.script = inhouse, inhouse.script
        self.process = inhouse.start("serve", "--port", "0", *flags, embedder=embedder, **options)
        greeting = re.match(r"Serving (\S+) at (\S+)/v1", self.process.stdout.readline().decode())
        assert greeting, inhouse.finish(self.process).err
        self.model, self.url = greeting.groups()
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)

    @property
    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0)

    @property
    def anthropic(self):
        return anthropic.Anthropic(base_url=self.url, api_key="none", max_retries=0)

    @property
    def ollama(self):
        return ollama.Client(self.url)

    @property
    def requests(self):
        """That the engine was given since the last script."""
        return self.inhouse.requests

    def post(self, route, **body):
        return self.http.post(f"/v1/{route}", json={"model": self.model, **body})

    def chat(self, **body):
        return self.post("chat/completions", **{"messages": HELLO} | body)

    def stop(self):
        self.http.close()
        self.process.send_signal(signal.SIGINT)
        return self.inhouse.finish(self.process)
