"""What the measuring scripts share."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from inhouse.agent.retrieval.passage import Embedder
from inhouse.hardware.host import probe
from inhouse.runtime.config.paths import Paths, locate
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.knowledge.embedding import stored_embedder
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.engines.llama.build import SERVER


def real_embedder(paths: Paths | None = None) -> Embedder:
    """Return the embedder of the daemon for `paths`, or else one in this process."""
    embedder = stored_embedder(paths or locate(), Settings(**{} if paths else {"daemon": False}), Terminal())
    if not embedder:
        raise SystemExit(3)
    return embedder


def labelled(name: str) -> list[list[str]]:
    lines = (Path(__file__).parent / "queries" / name).read_text().splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]


def report(title: str, results: Sequence[bool]) -> None:
    """Print the share of successes. The first, third and so on are for tuning, and the others are held out."""
    halves = {"tuning": results[::2], "held out": results[1::2], "all": results}
    shares = (f"{name} {sum(half)}/{len(half)} = {sum(half) / len(half):.2f}" for name, half in halves.items())
    print(f"{title:<44}", "   ".join(shares), flush=True)


@contextlib.contextmanager
def serving(model: str, environment: Mapping[str, str] | None = None) -> Iterator[tuple[str, str, psutil.Process]]:
    """Run `inhouse serve`, and yield its address, its name for the model, and its process."""
    command = [Path(sys.executable).with_name("inhouse"), "serve", "--port", "0", "--model", model]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment
    ) as server:
        try:
            greeting = re.match(r"Serving (\S+) at (\S+)/v1", server.stdout.readline())
            if not greeting:
                sys.exit(f"The server did not start. To see why, run: inhouse serve --model {model}")
            yield greeting[2], greeting[1], psutil.Process(server.pid)
        finally:
            server.send_signal(signal.SIGINT)


def home_with_models(home: Path) -> dict[str, str]:
    """Return the environment for an empty memory, with the models and the engine that are already here."""
    (home / "cache").mkdir(parents=True)
    (home / "models").symlink_to(locate().models)
    engine = Provisioner(locate(), Settings(), probe(), Terminal()).llama.find(SERVER)
    return {**os.environ, "INHOUSE_HOME": str(home), "INHOUSE_LLAMA_SERVER": str(engine or "")}
