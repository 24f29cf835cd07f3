"""The host as llama-server can use it: only the cards that its build sees."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.hardware.gpu import Gpu, Kind
from inhouse.hardware.host import Host
from inhouse.models.memory import MIB
from inhouse.serving.llama.build import SERVER, LlamaCpp
from inhouse.serving.llama.process import environment

DEVICE = re.compile(r"^ +((CUDA|ROCm|MTL|Metal|Vulkan|SYCL)\d*): (.*) \((\d+) MiB, (\d+) MiB free\)$", re.MULTILINE)
KINDS: dict[str, Kind] = {"CUDA": "cuda", "ROCm": "rocm", "MTL": "metal", "Metal": "metal"}
ANSWER_SECONDS = 120
BUILDS = {
    "cuda": "Install the CUDA toolkit to have inhouse build for it, or set INHOUSE_LLAMA_SERVER to a CUDA build.",
    "rocm": "Set INHOUSE_LLAMA_SERVER to a ROCm or Vulkan build of llama-server.",
}
CAVEATS = {
    "cuda": "inhouse builds its engine for this card only where the CUDA toolkit is installed.",
    "rocm": "inhouse does not build its engine for AMD cards: INHOUSE_LLAMA_SERVER must name a ROCm or Vulkan build.",
}
AFTER_SUSPEND = "If it is one, and the host was suspended, run: sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm"


def reachable(llama: LlamaCpp) -> tuple[Host, str]:
    """The host with the cards that the engine sees, or will see once built; and what to say if it sees none."""
    host, server = llama.host, llama.find(SERVER)
    if server:
        gpus = _matched(listed(server), host.gpus)
    else:  # Our own build is for Metal on a Mac by itself, and for CUDA if there is a compiler.
        gpus = [gpu for gpu in host.gpus if gpu.kind == "metal" or (gpu.kind == "cuda" and llama.nvcc)]
    unseen = ""
    if host.gpus and not gpus:
        card = min(host.gpus, key=lambda gpu: gpu.integrated)
        subject = f"{server} does not see" if server else "The llama-server that inhouse builds here will not see"
        remedy = BUILDS.get(card.kind, "Set INHOUSE_LLAMA_SERVER to a build for it.")
        more = f" {AFTER_SUSPEND}" if server and card.kind == "cuda" else ""
        unseen = f"{subject} the {card.name}, so models run on the CPU. {remedy}{more}"
    return replace(host, gpus=tuple(gpus)), unseen


def listed(server: Path) -> list[Gpu]:
    remedy = "Mend that build or remove it, or set INHOUSE_LLAMA_SERVER to another."
    try:
        command = [str(server), "--list-devices"]
        shown = subprocess.run(
            command, capture_output=True, errors="replace", env=environment(), timeout=ANSWER_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Problem(
            f"{server} did not list its devices in {ANSWER_SECONDS} s.", "The GPU's driver may be stuck: reboot."
        ) from None
    except OSError as error:
        raise Problem(f"{server} cannot be run: {error.strerror}.", remedy) from error
    if shown.returncode:
        raise Problem(f"{server} does not start: {shown.stderr.strip()[-300:] or f'status {shown.returncode}'}", remedy)
    gpus = [
        Gpu(name, int(total) * MIB, int(free) * MIB, kind=KINDS.get(backend, "vulkan"), device=device)
        for device, backend, name, total, free in DEVICE.findall(shown.stdout)
        if int(total)
    ]
    # A build with two back ends lists a card twice.
    return [gpu for gpu in gpus if gpu.kind != "vulkan"] or gpus


def _matched(devices: list[Gpu], probed: tuple[Gpu, ...]) -> list[Gpu]:
    """The probes know whose memory a device uses. One that they did not find is taken to use the RAM."""
    left, matched = list(probed), []
    for device in devices:
        possible = [gpu for gpu in left if device.kind in (gpu.kind, "vulkan")]
        same = [gpu for gpu in possible if gpu.name == device.name]
        same += [gpu for gpu in possible if abs(gpu.memory - device.memory) < device.memory / 10]
        if gpu := next(iter(same + [gpu for gpu in possible if gpu.integrated]), None):
            left.remove(gpu)
            matched.append(replace(gpu, kind=device.kind, device=device.device))
        else:
            shares = device.kind != "cuda"
            matched.append(replace(device, shares_ram=shares, integrated=shares))
    return matched
