"""Measure `inhouse serve` under load: its throughput against the bare engine's, beside a busy process, and its memory.

Usage, from the checkout: python -m scripts.measure.serve_load throughput|busy|memory MODEL

The bare engine is the very llama-server that inhouse started, asked through its own chat route.
"""

import asyncio
import itertools
import json
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import psutil

from inhouse.runtime.config.paths import locate
from inhouse.runtime.daemon.link import ask_all
from inhouse.serving.engines.sockets import SOCKETS
from scripts.measure.measuring import serving

TOPICS = ("tides", "bread", "bridges", "bees", "chess", "glass", "railways", "volcanoes")
ROUNDS = 4
TOKENS = 48
REQUESTS = 2000


def owner(server: psutil.Process) -> psutil.Process:
    """Return the process that owns the engine: the server itself, or the daemon."""
    return server if server.children() else psutil.Process(ask_all(locate(), "status")[0]["pid"])


async def written(client: httpx2.AsyncClient, model: str, topic: str, **more: object) -> int:
    messages = [{"role": "user", "content": f"Write a long essay on {topic}."}]
    body = {"model": model, "messages": messages, "temperature": 0, "max_tokens": TOKENS, "stream": True}
    response = await client.post("/v1/chat/completions", json=body | {"stream_options": {"include_usage": True}} | more)
    *_, last, _ = response.raise_for_status().text.split("data: ")
    return json.loads(last)["usage"]["completion_tokens"]


async def throughput(ours: httpx2.AsyncClient, model: str, server: psutil.Process) -> None:
    (socket,) = Path("/tmp").glob(f"{SOCKETS}{owner(server).pid}-*/*.sock")
    transport = httpx2.AsyncHTTPTransport(uds=str(socket))
    async with httpx2.AsyncClient(transport=transport, base_url="http://engine", timeout=None) as bare:
        for clients in (1, 8):
            tokens = {ours: 0, bare: 0}
            seconds = {ours: 0.0, bare: 0.0}
            await asyncio.gather(*(written(bare, model, topic, max_tokens=1) for topic in TOPICS[:clients]))
            for side in (ours, bare, bare, ours) * (ROUNDS // 2):  # So that a drift favours neither.
                started = time.monotonic()
                tokens[side] += sum(await asyncio.gather(*(written(side, model, topic) for topic in TOPICS[:clients])))
                seconds[side] += time.monotonic() - started
            mine, theirs = (tokens[side] / seconds[side] for side in (ours, bare))
            print(f"{clients} at once: {mine:.1f} tokens a second, bare {theirs:.1f}, ratio {mine / theirs:.3f}")


async def busy(ours: httpx2.AsyncClient, model: str, server: psutil.Process) -> None:
    """Print how much of its speed one client keeps beside a process that never waits, as in another terminal."""

    async def rate() -> float:
        started = time.monotonic()
        return sum([await written(ours, model, topic) for topic in TOPICS[:3]]) / (time.monotonic() - started)

    await rate()
    idle = await rate()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True) as other:
        try:
            beside = await rate()
        finally:
            other.kill()
    print(f"{idle:.1f} tokens a second when idle, {beside:.1f} beside a busy process, ratio {beside / idle:.2f}")


async def memory(ours: httpx2.AsyncClient, model: str, server: psutil.Process) -> None:
    """Print the memory in use while many requests are served.

    Each has a prompt and a schema of its own, so that any cache without a bound would show.
    """
    numbers = itertools.count(1)

    async def client() -> None:
        while (number := next(numbers)) <= REQUESTS:
            schema = {"enum": [f"answer {number}"]}
            form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
            await written(ours, model, str(number), **{"response_format": form} if number % 2 else {"max_tokens": 4})
            if number % 250 == 0:
                engine = sum(child.memory_info().rss for child in owner(server).children(recursive=True))
                own = sum(process.memory_info().rss for process in {server, owner(server)})
                print(f"{number}: inhouse {own / 2**20:.1f} MiB, engine {engine / 2**20:.1f} MiB")

    await asyncio.gather(*(client() for _ in TOPICS))


MEASURES = {"throughput": throughput, "busy": busy, "memory": memory}


async def main(what: str, model: str) -> None:
    with serving(model) as (url, name, server):
        async with httpx2.AsyncClient(base_url=url, timeout=None, trust_env=False) as ours:
            await MEASURES[what](ours, name, server)


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in MEASURES:
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
