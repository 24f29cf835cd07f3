"""The engines by name: the forms of a model that each loads, and the cards that it can use."""

from collections.abc import Mapping
from typing import Literal

from inhouse.hardware.gpu import Gpu
from inhouse.hardware.host import Host
from inhouse.models.catalog import Form

EngineName = Literal["llama-server", "vllm", "mlx", "transformers", "llama-cpp-python"]
LLAMA_SERVER: EngineName = "llama-server"
FORMS: Mapping[EngineName, tuple[Form, ...]] = {
    "llama-server": ("gguf",),
    "vllm": ("vllm", "safetensors"),
    "mlx": ("mlx", "safetensors"),
    "transformers": ("safetensors",),
    "llama-cpp-python": ("gguf",),
}
VLLM_CAPABILITY = (7, 5)
CUDA_13_DRIVER = 580
"""The oldest driver for CUDA 13, on which the pinned torch, and with it vLLM, is built."""
VLLM_TOOLKIT = (12, 9)
"""The oldest CUDA toolkit that FlashInfer, which compiles kernels for vLLM, supports."""


def can_use(engine: EngineName, gpu: Gpu) -> bool:
    if engine == "vllm":
        return gpu.kind == "rocm" or (gpu.kind == "cuda" and gpu.compute_capability >= VLLM_CAPABILITY)
    return gpu.kind == "metal" if engine == "mlx" else True


def against_vllm(host: Host) -> str:
    """Return why vLLM's official package would not work on `host`, or "" if it would."""
    cards = [gpu for gpu in host.gpus if gpu.kind == "cuda" and can_use("vllm", gpu)]
    if host.system != "Linux" or not cards:
        return "vLLM's package needs Linux and an NVIDIA card of compute capability 7.5 or more."
    if cards[0].driver_series < CUDA_13_DRIVER:
        return f"vLLM's package needs driver {CUDA_13_DRIVER} or later, and this is {cards[0].driver}."
    if host.nvcc_release and host.nvcc_release < VLLM_TOOLKIT:
        needed, found = (".".join(map(str, release)) for release in (VLLM_TOOLKIT, host.nvcc_release))
        return f"vLLM may compile kernels as it loads, which takes CUDA {needed} or later, and {host.nvcc} is {found}."
    if host.nvcc and host.missing_for_triton:
        return f"vLLM compiles modules as it loads, and this host lacks {' and '.join(host.missing_for_triton)}."
    return "" if host.nvcc else "vLLM may compile kernels as it loads, and there is no nvcc: install the CUDA toolkit."


def engine_for(form: Form, host: Host) -> EngineName:
    """Return the engine for a form of weights, for when the user names none."""
    if form == "safetensors":
        return faster_engine(host) or "transformers"
    return next(engine for engine, forms in FORMS.items() if form in forms)


def faster_engine(host: Host) -> EngineName | None:
    """Return the engine that takes llama-server's place on `host`, for a model that it has room for."""
    if any(can_use("mlx", gpu) for gpu in host.gpus):
        return "mlx"
    return None if against_vllm(host) or any(gpu.shares_ram or "MIG" in gpu.name for gpu in host.gpus) else "vllm"
