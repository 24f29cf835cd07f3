"""Time the first token of an agent's new conversations, through `inhouse serve` and from bare llama-server.

Usage, from the checkout: python -m scripts.measure.first_token MODEL|hybrid

MODEL is a stored model. `hybrid` is four blank layers in the shape of Qwen3.5-4B, three of which are recurrent.
The bare engine is the same build with its default options, but for its context.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import httpx2

from inhouse.agent.tools import builtin
from inhouse.hardware.host import probe
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.provisioner import Provisioner
from scripts.gpu_check import blank_model
from scripts.measure.measuring import home_with_models, serving

CONTEXT = "8192"
SYSTEM = (
    Path("docs/agent.md").read_text(encoding="utf-8")[:15_000]
    + Path("docs/tools.md").read_text(encoding="utf-8")[:4000]
)
SCHEMAS = [builtin.TOOLS[name].schema for name in ("read", "write", "edit", "bash", "search")]
TOOLS = [
    {
        "type": "function",
        "function": {"name": each.name, "description": each.description, "parameters": each.parameters},
    }
    for each in SCHEMAS
]
Server = Callable[[], contextlib.AbstractContextManager[httpx2.Client]]


@contextlib.contextmanager
def ours(weights: Path, environment: dict[str, str]) -> Iterator[httpx2.Client]:
    with serving(str(weights), environment) as (url, _, _), httpx2.Client(base_url=url, timeout=None) as client:
        yield client


@contextlib.contextmanager
def bare(weights: Path, program: str, socket: Path) -> Iterator[httpx2.Client]:
    socket.unlink(missing_ok=True)
    command = [program, "--model", weights, "--ctx-size", CONTEXT, "--host", socket]
    transport = httpx2.HTTPTransport(uds=str(socket), retries=10)
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx2.Client(transport=transport, base_url="http://engine", timeout=None) as client,
    ):
        try:
            while not client.get("/health").is_success:
                time.sleep(0.1)
            yield client
        finally:
            process.terminate()


def ask(client: httpx2.Client, title: str, task: str, system: str = SYSTEM) -> None:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": task}]
    model = client.get("/v1/models").json()["data"][0]["id"]
    body = {"model": model, "messages": messages, "tools": TOOLS if system is SYSTEM else [], "max_tokens": 1}
    started = time.perf_counter()
    usage = client.post("/v1/chat/completions", json=body).raise_for_status().json()["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    print(f"  {title:<24}{time.perf_counter() - started:7.2f} s, {cached} of {usage['prompt_tokens']} tokens cached")


def converse(server: Server) -> None:
    with server() as client:
        ask(client, "The first", "Find out why the build fails.")
        ask(client, "The second", "Add a test for the parser.")
        ask(client, "(A side request)", "Give this conversation a title.", "You write short titles.")
        ask(client, "After a side request", "Rename the module.")
    with server() as client:
        ask(client, "After a restart", "Update the changelog.")


def main(model: str, folder: Path) -> None:
    provisioner = Provisioner(locate(), Settings(), probe(), Terminal())
    if model == "hybrid":
        weights = folder / "hybrid.gguf"
        blank_model.write(weights, provisioner.llama.source(Terminal()), 4, "qwen3.5-4b")
    else:
        weights = provisioner.model(provisioner.choose(model)).path
    environment = home_with_models(folder / "home")
    environment |= {"INHOUSE_DAEMON": "false", "INHOUSE_CONTEXT": CONTEXT, "INHOUSE_AIDS": "none"}
    print("inhouse")
    converse(partial(ours, weights, environment))
    print("llama-server")
    converse(partial(bare, weights, environment["INHOUSE_LLAMA_SERVER"], folder / "engine.sock"))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
