"""Ray's command lines, for vLLM on several hosts. Ray does all the scheduling."""

import os
from dataclasses import dataclass
from pathlib import Path

from inhouse.hardware.host import Host

PORT = 6379
MANAGER_PORTS = {"node-manager": 6380, "object-manager": 6381, "runtime-env-agent": 6382}
WORKER_PORTS = (10002, 10999)
OBJECT_STORE = 256 * 2**20
"""The size of Ray's object store. By default it takes 30% of the RAM, though vLLM sends its tensors another way."""
MODEL = "/tmp/inhouse-cluster-model"
"""Where each host mounts its own copy of the model, since vLLM sends the same path to all of them."""
STARTED = "Ray runtime started"
COUNT_NODES = """
import sys, time, ray
ray.init(logging_level="error", log_to_driver=False)
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
"""


@dataclass(frozen=True)
class Node:
    address: str
    """This host's address on the cluster's network."""
    interface: str
    head: str
    """The head's address and port."""

    @property
    def variables(self) -> dict[str, str]:
        """Return the variables that name the cluster's network. Without them, vLLM, Gloo and NCCL each guess."""
        interfaces = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), self.interface)
        tokens = os.environ.get("RAY_AUTH_MODE", "disabled")  # They would guard Ray's ports, but none of vLLM's.
        return {"VLLM_HOST_IP": self.address, "RAY_ADDRESS": self.head, "RAY_AUTH_MODE": tokens, **interfaces}


def mounts(model: Path) -> dict[str, str]:
    return {MODEL: str(model)}


def tools(python: Path, host: Host) -> dict[str, str]:
    """Return a PATH with the programs that vLLM compiles kernels with."""
    folders = [python.parent]
    if host.nvcc:
        folders.append(Path(host.nvcc).parent)
    return {"PATH": os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])}


def start(python: Path, node: Node, *, is_head: bool) -> list[str]:
    """Return the command that starts this host's Ray node."""
    role = ["--head", f"--port={node.head.rpartition(':')[2]}", "--include-dashboard=false"]
    return [
        *(str(python), "-Iu", "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"),
        *(role if is_head else [f"--address={node.head}"]),
        f"--node-ip-address={node.address}",
        f"--object-store-memory={OBJECT_STORE}",
        *(f"--{name}-port={port}" for name, port in MANAGER_PORTS.items()),
        *(f"--{end}-worker-port={port}" for end, port in zip(("min", "max"), WORKER_PORTS, strict=True)),
    ]


def wait_for(python: Path, nodes: int) -> list[str]:
    """Return a command that ends once the cluster has this many nodes."""
    return [str(python), "-I", "-c", COUNT_NODES, str(nodes)]
