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
from inhouse.models.metadata.shape import from_config

OLLAMA, LM_STUDIO = PREFIXES = ("ollama:", "lmstudio:")
OLLAMA_SERVICE = Path("/usr/share/ollama/.ollama/models")
MOST_CONFIG = 2**22


def located(entry: Entry) -> Entry:
    """`entry`, with a path that is a GGUF file, or else a folder of safetensors."""
    if (path := entry.path) is None or (os.path.exists(path) and path.is_file()):
        return entry
    if not (os.path.exists(path) and path.is_dir()):
        raise UsageProblem(
            f"There is no file at {path}.", "Give the path of a GGUF file or a model's folder, or a model's name."
        )
    ggufs, tensors = _ggufs(path, "*.gguf"), sorted(path.glob("*.safetensors"))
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
    # Named for its files as they are now, so that weights that were trained further are converted again.
    state = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in tensors]
    digest = hashlib.sha256(ascii((state, entry.quantisation)).encode()).hexdigest()[:8]
    stem = re.sub(r"[^\w.]+", "-", entry.name).strip("-.")[:50] or "model"
    return entry.model_copy(update={"name": f"{stem}-{digest}"})


def folder_geometry(folder: Path, quantisation: str) -> Geometry:
    try:
        with (folder / "config.json").open("rb") as file:
            return estimated(from_config(json.loads(file.read(MOST_CONFIG))), quantisation)
    except DAMAGE as error:
        raise Problem(
            f"{folder / 'config.json'} does not describe a language model.", "Copy it again, or name a GGUF file."
        ) from error


def pulled_by_others(environ: Mapping[str, str]) -> dict[str, Entry]:
    home = Path(os.path.expanduser("~"))
    named = environ.get("OLLAMA_MODELS")
    ollama = [Path(named).absolute()] if named else [OLLAMA_SERVICE, home / ".ollama/models"]
    studio = [home / ".cache/lm-studio/models", home / ".lmstudio/models"]
    found: dict[str, Entry] = {}
    for search, folder in [*((_ollama, each) for each in ollama), *((_lm_studio, each) for each in studio)]:
        with contextlib.suppress(OSError):  # A service's folder is often closed to other users.
            found |= {name.lower(): Entry(name=name.lower(), path=path) for name, path in search(folder)}
    return dict(sorted(found.items()))


def _ollama(folder: Path) -> Iterator[tuple[str, Path]]:
    for manifest in (folder / "manifests").glob("*/*/*/*"):
        name = "/".join(manifest.parts[-4:-1]).removeprefix("registry.ollama.ai/").removeprefix("library/")
        with contextlib.suppress(OSError, *DAMAGE):  # Half written, or not a manifest.
            layers = json.loads(manifest.read_bytes())["layers"]
            (digest,) = (each["digest"] for each in layers if each["mediaType"] == "application/vnd.ollama.image.model")
            if re.fullmatch("sha256:[0-9a-f]{64}", digest) and (blob := folder / f"blobs/sha256-{digest[7:]}").exists():
                yield f"{OLLAMA}{name}:{manifest.name}".removesuffix(":latest"), blob


def _lm_studio(folder: Path) -> Iterator[tuple[str, Path]]:
    for file in _ggufs(folder, "*/*/*.gguf"):
        yield LM_STUDIO + re.sub(r"(-00001-of-\d{5})?\.gguf$", "", f"{file.parts[-3]}/{file.name}"), file


def _ggufs(folder: Path, pattern: str) -> list[Path]:
    """A split model counts once, and a projector for images not at all."""
    files = (file for file in folder.glob(pattern) if "mmproj" not in file.name.lower() and file.is_file())
    return sorted({file.with_name(parts_of(file.name)[0]) for file in files})
