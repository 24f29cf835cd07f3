"""Models that lie outside the store: in a file or a folder of the user's, or with Ollama or LM Studio."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models.catalog import Entry
from inhouse.models.metadata.geometry import Geometry, estimated
from inhouse.models.metadata.gguf_file import DAMAGE, parts_of
from inhouse.models.metadata.projector import is_projector
from inhouse.models.metadata.shape import from_config

OLLAMA = "ollama:"
LM_STUDIO = "lmstudio:"
PREFIXES = (OLLAMA, LM_STUDIO)
OLLAMA_SERVICE = Path("/usr/share/ollama/.ollama/models")
MAX_CONFIG_BYTES = 2**22


def located(entry: Entry) -> Entry:
    """Return `entry` with a path that is a GGUF file, or else a folder of safetensors."""
    path = entry.path
    if path is None or os.path.isfile(path):
        return entry
    if not (os.path.exists(path) and path.is_dir()):
        raise UsageProblem(
            f"There is no file at {path}.", "Give the path of a GGUF file or a model's folder, or a model's name."
        )
    ggufs = _ggufs(path, "*.gguf")
    tensors = sorted(path.glob("*.safetensors"))
    if entry.form != "gguf" and tensors:
        return entry
    if len(ggufs) == 1:
        return entry.model_copy(update={"path": ggufs[0]})
    if ggufs:
        names = ", ".join(file.name for file in ggufs[:8])
        raise UsageProblem(f"{path} holds {len(ggufs)} models.", f"Give the path of one of them: {names}")
    if not (tensors and (path / "config.json").is_file()):
        raise UsageProblem(
            f"{path} holds neither a GGUF file nor safetensors with a config.json.", "Give a model's own folder."
        )
    # The name depends on the files as they are now, so that weights that were trained further are converted again.
    state = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in tensors]
    digest = hashlib.sha256(ascii((state, entry.quantisation)).encode()).hexdigest()[:8]
    stem = re.sub(r"[^\w.]+", "-", entry.name).strip("-.")[:50] or "model"
    return entry.model_copy(update={"name": f"{stem}-{digest}"})


def folder_geometry(folder: Path, quantisation: str) -> Geometry:
    try:
        with (folder / "config.json").open("rb") as file:
            return estimated(from_config(json.loads(file.read(MAX_CONFIG_BYTES))), quantisation)
    except DAMAGE as error:
        raise Problem(
            f"{folder / 'config.json'} does not describe a language model.", "Copy it again, or name a GGUF file."
        ) from error


def pulled_by_others(environ: Mapping[str, str]) -> dict[str, Entry]:
    """Return the models that Ollama and LM Studio have downloaded, by name."""
    home = Path(os.path.expanduser("~"))
    named = environ.get("OLLAMA_MODELS")
    ollama = [Path(named).absolute()] if named else [OLLAMA_SERVICE, home / ".ollama/models"]
    studio = [home / ".cache/lm-studio/models", home / ".lmstudio/models"]
    found: dict[str, Entry] = {}
    for search, folders in ((_ollama, ollama), (_lm_studio, studio)):
        for folder in folders:
            with contextlib.suppress(OSError):  # A service's folder is often closed to other users.
                found |= {name.lower(): Entry(name=name.lower(), path=path) for name, path in search(folder)}
    return dict(sorted(found.items()))


def _ollama(folder: Path) -> Iterator[tuple[str, Path]]:
    for manifest in (folder / "manifests").glob("*/*/*/*"):
        name = "/".join(manifest.parts[-4:-1]).removeprefix("registry.ollama.ai/").removeprefix("library/")
        with contextlib.suppress(OSError, *DAMAGE):  # It may be half written, or not a manifest.
            layers = json.loads(manifest.read_bytes())["layers"]
            (digest,) = (each["digest"] for each in layers if each["mediaType"] == "application/vnd.ollama.image.model")
            blob = folder / f"blobs/sha256-{digest[7:]}"
            if re.fullmatch("sha256:[0-9a-f]{64}", digest) and blob.exists():
                yield f"{OLLAMA}{name}:{manifest.name}".removesuffix(":latest"), blob


def _lm_studio(folder: Path) -> Iterator[tuple[str, Path]]:
    for file in _ggufs(folder, "*/*/*.gguf"):
        yield LM_STUDIO + re.sub(r"(-00001-of-\d{5})?\.gguf$", "", f"{file.parts[-3]}/{file.name}"), file


def _ggufs(folder: Path, pattern: str) -> list[Path]:
    """Return the GGUF models that match `pattern`. A split model counts once, and a projector for images not at all."""
    files = (file for file in folder.glob(pattern) if not is_projector(file.name) and file.is_file())
    return sorted({file.with_name(parts_of(file.name)[0]) for file in files})
