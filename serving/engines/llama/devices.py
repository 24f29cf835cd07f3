"""The host as llama-server can use it: only the cards that its build sees."""

from dataclasses import replace

from inhouse.hardware.gpu import Gpu
from inhouse.hardware.host import Host
from inhouse.serving.engines.llama.build import SERVER, LlamaCpp
from inhouse.serving.engines.llama.listing import listed

INSTALL = "For a build that should see it, run: inhouse engines install llama-server."
DRIVERS = {
    "cuda": "If this is one, and the host was suspended, run: sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm",
    "rocm": "A Vulkan build also needs Mesa's driver: the package mesa-vulkan-drivers.",
}


def reachable(llama: LlamaCpp) -> tuple[Host, str]:
    """The host with the cards that the engine sees, or should once installed; and what to say if it sees none."""
    host, server, backend = llama.host, llama.find(SERVER), llama.first_way.backend
    gpus = _matched(listed(server), host.gpus) if server else [g for g in host.gpus if backend in (g.kind, "vulkan")]
    unseen = ""
    if host.gpus and not gpus:
        card = min(host.gpus, key=lambda gpu: gpu.integrated)
        unseen = (
            f"{server} does not see the {card.name}, so models run on the CPU. {INSTALL} {DRIVERS.get(card.kind, '')}"
            if server
            else f"No llama-server can be had for the {card.name} here, so models run on the CPU. Update its driver, "
            "or set INHOUSE_LLAMA_SERVER to a build for it."
        )
    return replace(host, gpus=tuple(gpus)), unseen.strip()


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
