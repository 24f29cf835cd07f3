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
    """Return the host with only the cards that the engine sees, and a warning if it sees none.

    An engine that is not installed yet is credited with the cards that it should see.
    """
    host = llama.host
    server = llama.find(SERVER)
    backend = llama.first_way.backend
    if server:
        gpus = _matched(listed(server), host.gpus)
    else:
        gpus = [gpu for gpu in host.gpus if backend in (gpu.kind, "vulkan")]
    warning = ""
    if host.gpus and not gpus:
        card = min(host.gpus, key=lambda gpu: gpu.integrated)
        if server:
            remedy = host.cuda_obstacle or f"{INSTALL} {DRIVERS.get(card.kind, '')}".strip()
            warning = f"{server} does not see the {card.name}, so models run on the CPU. {remedy}"
        else:
            warning = (
                f"No llama-server can be had for the {card.name} here, so models run on the CPU. Update its driver, "
                "or set INHOUSE_LLAMA_SERVER to a build for it."
            )
    return replace(host, gpus=tuple(gpus)), warning


def _matched(devices: list[Gpu], probed: tuple[Gpu, ...]) -> list[Gpu]:
    """Match the engine's devices to the probed cards, since only the probes know whose memory a device uses.

    A device that they did not find is taken to use the RAM, unless it is CUDA's.
    """
    left = list(probed)
    matched = []
    for device in devices:
        possible = [gpu for gpu in left if device.kind in (gpu.kind, "vulkan")]
        same = [gpu for gpu in possible if gpu.name == device.name]
        same += [gpu for gpu in possible if abs(gpu.memory - device.memory) < device.memory / 10]
        same += [gpu for gpu in possible if gpu.integrated]
        if same:
            gpu = same[0]
            left.remove(gpu)
            matched.append(replace(gpu, kind=device.kind, device=device.device))
        else:
            shares = device.kind != "cuda"
            matched.append(replace(device, shares_ram=shares, integrated=shares))
    return matched
