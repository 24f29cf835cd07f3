"""From safetensors to a quantised GGUF, with llama.cpp's own tools. torch stays in an environment of its own."""

import venv
from pathlib import Path

from inhouse.hardware.digests import file_sha256
from inhouse.hardware.errors import Problem
from inhouse.models import offline
from inhouse.models.fetching.steps import PIP, PIP_REMEDY, making, run_step
from inhouse.models.metadata.projector import PROJECTOR
from inhouse.models.progress import Progress

REQUIREMENTS = Path(__file__).with_name("converter-requirements.txt")


def convert(
    source: Path, target: Path, quantisation: str, *, llama_tree: Path, quantizer: Path, cache: Path, progress: Progress
) -> None:
    """Convert the safetensors in the folder `source` to the quantised GGUF file `target`.

    A model that sees gets its projector beside that.
    """
    python = _environment(cache, progress) / "bin/python"
    full = target.with_suffix(".full.gguf")
    remedy = "llama.cpp may not know this architecture. Name a ready GGUF of it, or add: --engine transformers"
    script = llama_tree / "convert_hf_to_gguf.py"
    quiet = ("env", "HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1")
    run_step("Converting to GGUF", [*quiet, python, "-E", script, source, "--outfile", full], progress, remedy)
    run_step(f"Quantising to {quantisation}", [quantizer, full, target, quantisation], progress, remedy)
    full.unlink()
    config = source / "config.json"
    if config.exists() and b'"vision_config"' in config.read_bytes():
        projector = target.with_name(PROJECTOR)
        try:
            options = ("--mmproj", "--outtype", "f16", "--outfile", projector)
            run_step("Converting the projector", [*quiet, python, "-E", script, source, *options], progress, remedy)
        except Problem as problem:
            projector.unlink(missing_ok=True)
            progress.note(f"The model will see no images. {problem.cause}")


def _environment(cache: Path, progress: Progress) -> Path:
    """Return the converter's virtual environment, which is installed on first use."""
    folder = cache / f"converter-{file_sha256(REQUIREMENTS)[:8]}"
    with making(folder, progress) as draft:
        if draft:
            offline.before_download("the converter")
            venv.create(draft, symlinks=True)
            install = [*PIP, "--python", str(draft), "install", "--no-compile", "-r", str(REQUIREMENTS)]
            run_step("Installing the converter (once)", install, progress, PIP_REMEDY)
    return folder
