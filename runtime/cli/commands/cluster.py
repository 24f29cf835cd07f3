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

    node = _node(_checked_address(address), address)
    provisioner, choice = _provision(nodes, flags)
    python = provisioner.program("vllm")
    note = provisioner.progress.note
    context = f" --context {provisioner.settings.context}" if provisioner.settings.context else ""
    model = provisioner.settings.model if choice.path and provisioner.settings.model else choice.name
    options = f"--nodes {nodes} --model {shlex.quote(model)}{context}"
    note(f"On each other host, run: inhouse cluster worker {address} {options}")
    with _ray(provisioner, choice, node, is_head=True) as wait:
        with (
            provisioner.progress.step(f"Waiting for {nodes} hosts"),
            child_process(ray.wait_for(python, nodes), node.variables, subprocess.DEVNULL, network=True) as counting,
        ):
            wait(lambda: counting.poll() is not None)
        if counting.returncode:
            raise Problem(f"Ray's head at {node.head} cannot be reached.", f"Check that port {ray.PORT} is open.")
        with cluster.heading(provisioner.paths, cluster.Cluster(model, nodes, node, choice.name)):
            return serve({**flags, "model": model, "engine": "vllm"})


def worker(head_address: str, nodes: int, flags: Mapping[str, object]) -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as route:  # Nothing is sent: the kernel only chooses a source.
        try:
            route.connect((_checked_address(head_address), ray.PORT))
        except OSError as error:
            raise Problem(f"There is no route to {head_address}: {error.strerror}.", "Check the address.") from error
        node = _node(route.getsockname()[0], head_address)
    provisioner, choice = _provision(nodes, flags)
    with provisioner.progress.step(f"Waiting for the head at {node.head}"):
        while not _is_listening(head_address):
            time.sleep(1)
    with _ray(provisioner, choice, node, is_head=False) as wait:
        provisioner.progress.note(f"Joined {node.head} from {node.address}. To leave, press Ctrl-C.")
        wait(lambda: False)
    return 0


def _is_listening(address: str) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((address, ray.PORT), timeout=5):
        return True
    return False


def _checked_address(text: str) -> str:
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


def _provision(nodes: int, flags: Mapping[str, Any]) -> tuple[Provisioner, Entry]:
    """Get vLLM and the whole model, which each host needs. The other hosts are taken to be like this one."""
    paths = locate()
    settings = load(paths.settings, **{**flags, "engine": "vllm"})
    provisioner = Provisioner(paths, settings, replace(probe(), nodes=nodes), Terminal())
    choice = provisioner.choose(settings.model)
    provisioner.announce(choice, ask=False)
    return provisioner, provisioner.obtain(choice)


@contextlib.contextmanager
def _ray(
    provisioner: Provisioner, choice: Entry, node: Node, *, is_head: bool
) -> Iterator[Callable[[Callable[[], bool]], None]]:
    """Start Ray, and yield a function that waits for a condition and fails if Ray ends first."""
    python = provisioner.program("vllm")
    mounts = ray.mounts(provisioner.model(choice).path)
    provisioner.progress.note(TRUST)
    variables = node.variables | ray.tools(python, provisioner.host)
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

        with provisioner.progress.step("Starting Ray"):
            wait(lambda: ray.STARTED in Path(log.name).read_text(errors="replace"))
        yield wait
