"""What a folder of safetensors says about its model, for the engines that load one as it is."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inhouse.hardware.errors import Problem
from inhouse.models.metadata.geometry import Geometry, estimated_beside, parameters
from inhouse.models.metadata.gguf_file import DAMAGE, Contents, ModelFile
from inhouse.models.metadata.sampling import from_generation_config
from inhouse.models.metadata.shape import Shape, from_config

REMEDY = "Download or copy the model again."
MAX_JSON_BYTES = 2**27
VISION = re.compile(r"(model\.)?(visual|vision_tower|vision_model|multi_modal_projector)\.")
HEAD = "mtp."


def read_folder(folder: Path) -> Contents:
    config = _json(folder / "config.json")
    tokenizer = _json(folder / "tokenizer.json")
    settings = _json(folder / "tokenizer_config.json", required=False)
    files = weights_among([file.name for file in folder.iterdir()])
    try:
        shards = _json(folder / "model.safetensors.index.json", required=False).get("weight_map", {}).values()
        if missing := sorted({*shards} - {*files}):
            raise Problem(f"{folder / missing[0]} is missing.", REMEDY)
        if not files:
            raise Problem(f"{folder / 'model.safetensors'} is missing.", REMEDY)
        shape = from_config(config)
        bos = _token(settings.get("bos_token"))
        added = [*tokenizer.get("added_tokens", ()), *settings.get("added_tokens_decoder", {}).values()]
        model = ModelFile(
            path=folder,
            parameters=parameters(shape),  # Quantised tensors pack several to a number, so they cannot be counted.
            context=shape.context,
            template=_template(folder, settings),
            added_tokens=tuple(dict.fromkeys(token["content"] for token in added)),
            bos=bos,
            eos=_token(settings.get("eos_token")),
            adds_bos=bool(bos and (settings.get("add_bos_token") or _puts_first(tokenizer["post_processor"], bos))),
            sampling=from_generation_config(_json(folder / "generation_config.json", required=False)),
        )
        return Contents(model, _geometry(shape, [folder / name for name in files]), "")
    except (*DAMAGE, AttributeError) as error:
        raise Problem(f"The files in {folder} do not describe a language model.", REMEDY) from error


def weights_among(names: list[str]) -> list[str]:
    """Return the names that are weight files.

    Mistral's "consolidated" files are left out, since they repeat every weight.
    """
    every = sorted(name for name in names if name.endswith(".safetensors"))
    return [name for name in every if not name.startswith("consolidated")] or every


def _json(file: Path, *, required: bool = True) -> Any:
    try:
        with file.open("rb") as data:
            return {**json.loads(data.read(MAX_JSON_BYTES))}
    except FileNotFoundError:
        if required:
            raise Problem(f"{file} is missing.", f"{REMEDY} Or leave out --engine, to have it converted.") from None
        return {}
    except DAMAGE as error:
        raise Problem(f"{file} is truncated or damaged.", REMEDY) from error


def _geometry(shape: Shape, files: list[Path]) -> Geometry:
    tensors = {name: size for file in files for name, size in _tensors(file).items()}
    head = sum(size for name, size in tensors.items() if name.startswith(HEAD)) if shape.drafting else 0
    vision = sum(size for name, size in tensors.items() if VISION.match(name))
    return estimated_beside(shape, "", sum(file.stat().st_size for file in files), head, vision)


def _tensors(file: Path) -> Mapping[str, int]:
    """Return the bytes of each tensor in a safetensors file, or raise a Problem if it ends before its last."""
    damaged = Problem(f"{file} is truncated or damaged.", REMEDY)
    with file.open("rb") as data:
        length = int.from_bytes(data.read(8), "little")
        try:
            header = json.loads(data.read(min(length, MAX_JSON_BYTES)))
            spans = {name: each["data_offsets"] for name, each in header.items() if "data_offsets" in each}
            if file.stat().st_size < 8 + length + max(end for _, end in spans.values()):
                raise damaged
            return {name: end - start for name, (start, end) in spans.items()}
        except (*DAMAGE, AttributeError) as error:
            raise damaged from error


def _token(named: Any) -> str:
    return str(named["content"] if isinstance(named, dict) else named or "")


def _template(folder: Path, settings: Any) -> str:
    file = folder / "chat_template.jinja"
    if file.exists():
        return file.read_text(encoding="utf-8-sig")
    found = settings.get("chat_template") or ""
    named = {each["name"]: each["template"] for each in found} if isinstance(found, list) else {"default": found}
    return str(named.get("tool_use") or named.get("default", ""))


def _puts_first(processor: Any, token: str) -> bool:
    """Return whether a tokenizer's post-processor begins every text with `token`."""
    steps = processor.get("processors", [processor]) if processor else []
    return any(step["single"][0].get("SpecialToken", {}).get("id") == token for step in steps if step.get("single"))
