"""Scores another agent as inhouse eval scores inhouse: on the same weights and engine build, with no network.

Usage, from the checkout: python -m scripts.peers aider|mini|qwen|direct CASES OUT [--model M] [--only IDS] [--limit N]

The peer uses llama-server's own chat route, from inhouse's sandbox. Compare with: inhouse eval compare OUT...
It is installed on first use, below the folder that --installed names. LLAMA_ARG_REASONING=off switches thinking off.
"""

import argparse
import asyncio
import contextlib
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import httpx2

from inhouse.hardware.host import probe
from inhouse.runtime.cli.commands.evaluation import sandboxes
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.evals import agents, cases, results, scoring
from inhouse.runtime.evals.reports import report
from inhouse.runtime.evals.scratch import Scratch
from inhouse.runtime.evals.trajectory import Trajectory
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.engines.llama.options import options
from inhouse.serving.planning.kinds import LLAMA_SERVER

HERE = Path(__file__).resolve().parent
SECONDS = 180
PACKAGES = {"aider": "aider-chat==0.86.2", "mini": "mini-swe-agent==2.4.6"}
NODE_PACKAGES = {"qwen": "@qwen-code/qwen-code@0.15.10"}
COMMANDS = {
    # Whole-file edits, with the files that the task names. If it names none, the small ones, less the tests.
    # Without git, since the sandbox keeps .git read-only.
    "aider": """mapfile -t files < <(git ls-files | while read -r f; do n=${f##*/}
            [[ $TASK = *"$n"* || $TASK = *" ${n%.md}"* ]] && echo "$f"; done)
        [ ${#files[@]} -gt 0 ] || mapfile -t files < <(find $(git ls-files | grep -v test) -size -1000c)
        "$PEER/bin/aider" --model openai/model --model-settings-file "$HERE/aider.yaml" --yes-always \\
        --no-git --no-pretty --no-show-model-warnings --no-check-update --no-show-release-notes --no-analytics \\
        ${CHECK:+--auto-test --test-cmd "$CHECK"} "${files[@]}" \\
        --message "$TASK Reply with the whole updated file, if one has to change." """,
    "mini": """"$PEER/bin/mini" -c mini_textbased.yaml -c "$HERE/mini.yaml" -m openai/model -y --exit-immediately \\
        --model-class litellm_textbased -o /tmp/run.json -t "$TASK${CHECK:+ When it is done, '$CHECK' passes.}" """,
    "qwen": """mkdir -p ~/.qwen && cp "$HERE/qwen.json" ~/.qwen/settings.json
        "$PEER/bin/qwen" --auth-type openai --openai-base-url "$OPENAI_API_BASE" --model model --yolo \\
        "$TASK${CHECK:+ When it is done, '$CHECK' passes.}" """,
    "direct": 'python3 "$HERE/direct.py"',
}
QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_CONFIGURED": "1", "MSWEA_COST_TRACKING": "ignore_errors"}


@dataclass
class Watched:
    """A peer that is timed to its first token, which is learnt from the engine."""

    peer: agents.CommandAgent
    engine: httpx2.AsyncClient

    async def attempt(self, case: cases.Case, scratch: Scratch, seconds: float, logs: Path) -> agents.Attempt:
        while (before := await self._slot())["is_processing"]:
            await asyncio.sleep(0.1)
        started = time.monotonic()
        first = None
        work = asyncio.create_task(self.peer.attempt(case, scratch, seconds, logs))
        while first is None and not work.done():
            await asyncio.sleep(0.1)
            slot = await self._slot()
            if slot.get("id_task") != before.get("id_task") and slot["next_token"][0]["n_decoded"]:
                first = round(time.monotonic() - started, 1)
        return replace(await work, trajectory=Trajectory(first_token_seconds=first))

    async def _slot(self) -> dict[str, Any]:
        return (await self.engine.get("/slots")).json()[0]


def install(peer: str, folder: Path) -> None:
    if (folder / "bin" / peer).exists():
        return
    if peer in NODE_PACKAGES:
        subprocess.run(["npm", "install", "--global", "--prefix", folder, NODE_PACKAGES[peer]], check=True)
    elif peer in PACKAGES:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", folder]
        subprocess.run([*pip, "install", "-q", PACKAGES[peer]], check=True)


@contextlib.contextmanager
def bare_engine(model: str) -> Iterator[int]:
    """Start llama-server with inhouse's options, and yield its port."""
    provisioner = Provisioner(locate(), load(locate().settings, model=model), probe(), Terminal())
    choice = provisioner.choose(model)
    given = options(provisioner.model(choice).path, provisioner.chooser.launch(choice, 1))
    given.remove("--special")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [provisioner.program(LLAMA_SERVER), *given, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_up(port):
                if server.poll() is not None:
                    sys.exit(f"This failed: {shlex.join(map(str, command))}")
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()


def _is_up(port: int) -> bool:
    with contextlib.suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


async def score(peer: str, installed: Path, wanted: list[cases.Case], out: Path, port: int) -> None:
    url = f"http://127.0.0.1:{port}"
    sandbox_at = sandboxes(locate(), print)
    variables = {"PEER": str(installed), "HERE": str(HERE), "OPENAI_API_BASE": f"{url}/v1", **QUIET}
    agent = agents.CommandAgent(COMMANDS[peer], sandbox_at, variables | {"OPENAI_API_KEY": "none"})
    with results.opened(out, results.Setup(peer, SECONDS, {}, COMMANDS[peer]), fresh=False) as folder:
        async with httpx2.AsyncClient(base_url=url, timeout=None, trust_env=False) as engine:
            print(report.summary([await scoring.evaluate(wanted, Watched(agent, engine), folder, sandbox_at, print)]))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("peer", choices=COMMANDS)
    parser.add_argument("cases", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="smollm2-1.7b")
    parser.add_argument("--only", type=lambda text: text.split(","), default=[])
    parser.add_argument("--limit", type=int)
    parser.add_argument("--installed", type=Path, default=Path(sys.prefix, "peers"))
    given = parser.parse_args()
    installed = given.installed.resolve() / given.peer
    wanted = cases.chosen(cases.read(given.cases), given.only, given.limit)
    install(given.peer, installed)
    with bare_engine(given.model) as port, tempfile.TemporaryDirectory() as config:
        read = json.dumps([str(HERE), str(installed), sys.base_prefix])
        Path(config, "permissions.toml").write_text(f"[sandbox]\nports = [{port}]\nread = {read}\n")
        os.environ["INHOUSE_CONFIG"] = config
        asyncio.run(score(given.peer, installed, wanted, given.out, port))


main()
