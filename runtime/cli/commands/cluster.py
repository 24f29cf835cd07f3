"""inhouse cluster"""

import contextlib
import ipaddress
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import probe
from inhouse.models import offline
from inhouse.models.catalog import Entry
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning import cluster
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.engines.process import child_process
from inhouse.serving.engines.vllm import ray
from inhouse.serving.engines.vllm.ray import Node

TRUST = "Ray has no password: whoever can reach this host's ports can run code as you. Use a trusted network."


def head(address: str, nodes: int, flags: Mapping[str, object]) -> int:
    from inhouse.runtime.cli.commands.serve import serve

    node = _node(_admitted(address), address)
    supplies, choice = _supplied(nodes, flags)
    python, note = supplies.program("vllm"), supplies.progress.note
    context = f" --context {supplies.settings.context}" * bool(supplies.settings.context)
    model = (choice.path and supplies.settings.model) or choice.name
    options = f"--nodes {nodes} --model {shlex.quote(model)}{context}"
    note(f"On each other host, run: inhouse cluster worker {address} {options}")
    with _ray(supplies, choice, node, is_head=True) as wait:
        with (
            supplies.progress.step(f"Waiting for {nodes} hosts"),
            child_process(ray.wait_for(python, nodes), node.variables, subprocess.DEVNULL, network=True) as counting,
        ):
            wait(lambda: counting.poll() is not None)
        if counting.returncode:
            raise Problem(f"Ray's head at {node.head} cannot be reached.", f"Check that port {ray.PORT} is open.")
        with cluster.heading(supplies.paths, cluster.Cluster(model, nodes, node, choice.name)):
            return serve({**flags, "model": model, "engine": "vllm"})


def worker(head_address: str, nodes: int, flags: Mapping[str, object]) -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as route:  # Nothing is sent: the kernel only chooses a source.
        try:
            route.connect((_admitted(head_address), ray.PORT))
        except OSError as error:
            raise Problem(f"There is no route to {head_address}: {error.strerror}.", "Check the address.") from error
        node = _node(route.getsockname()[0], head_address)
    supplies, choice = _supplied(nodes, flags)
    with supplies.progress.step(f"Waiting for the head at {node.head}"):
        while not _answers(head_address):
            time.sleep(1)
    with _ray(supplies, choice, node, is_head=False) as wait:
        supplies.progress.note(f"Joined {node.head} from {node.address}. To leave, press Ctrl-C.")
        wait(lambda: False)
    return 0


def _answers(address: str) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((address, ray.PORT), timeout=5):
        return True
    return False


def _admitted(text: str) -> str:
    try:
        address = str(ipaddress.IPv4Address(text))
    except ValueError:
        raise UsageProblem(f"{text[:60]!r} is not an IPv4 address.", "Give the head's, such as 10.0.0.1.") from None
    load(locate().settings)
    offline.before_contact(address, "a cluster")
    return address


def _node(address: str, head_address: str) -> Node:
    own = {
        each.address: interface
        for interface, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family == socket.AF_INET and not each.address.startswith("127.")
    }
    if address not in own:
        raise UsageProblem(
            f"Other hosts cannot reach this one at {address}.", f"Its addresses are: {', '.join(own) or 'none'}"
        )
    return Node(address, own[address], f"{head_address}:{ray.PORT}")


def _supplied(nodes: int, flags: Mapping[str, Any]) -> tuple[Provisioner, Entry]:
    """Each host has vLLM and the whole model, and is taken to be like the others."""
    paths = locate()
    settings = load(paths.settings, **{**flags, "engine": "vllm"})
    supplies = Provisioner(paths, settings, replace(probe(), nodes=nodes), Terminal())
    choice = supplies.choose(settings.model)
    supplies.announce(choice, ask=False)
    return supplies, supplies.obtain(choice)


@contextlib.contextmanager
def _ray(
    supplies: Provisioner, choice: Entry, node: Node, *, is_head: bool
) -> Iterator[Callable[[Callable[[], bool]], None]]:
    """Gives a way to wait for something, which fails if Ray ends first."""
    python, mounts = supplies.program("vllm"), ray.mounts(supplies.model(choice).path)
    supplies.progress.note(TRUST)
    variables = node.variables | ray.tools(python, supplies.host)
    with (
        tempfile.NamedTemporaryFile() as log,
        child_process(
            ray.start(python, node, is_head=is_head), variables, log.fileno(), network=True, mounts=mounts
        ) as own,
    ):

        def wait(is_done: Callable[[], bool]) -> None:
            while not is_done():
                if own.poll() is not None:
                    lines = Path(log.name).read_text(errors="replace").splitlines()[-6:]
                    raise Problem(
                        f"Ray ended with status {own.returncode}." + "".join(f"\n  {line[:300]}" for line in lines),
                        f"Check that the head runs, that no other Ray does, and that {node.head} can be reached.",
                    )
                time.sleep(0.2)

        with supplies.progress.step("Starting Ray"):
            wait(lambda: ray.STARTED in Path(log.name).read_text(errors="replace"))
        yield wait
