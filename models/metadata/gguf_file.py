"""What a GGUF file says about its model.

The gguf package's reader makes several arrays per vocabulary entry, which costs seconds on every run.
"""

import functools
import importlib.util
import math
import mmap
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from inhouse.hardware.errors import Problem
from inhouse.models.metadata.geometry import Geometry, measured
from inhouse.models.metadata.projector import projectors_for
from inhouse.models.metadata.sampling import from_gguf_fields
from inhouse.models.metadata.shape import from_gguf

SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
STRING = 8
ARRAY = 9
LENGTH = struct.Struct("<Q")
ADDED = (2, 3, 4)
"""The types of token that are unknown, control and user-defined."""
REMEDY = "Download or copy the file again."
DAMAGE = (struct.error, LookupError, ValueError, TypeError, ArithmeticError, RecursionError)
"""The exceptions that reading a damaged file can raise."""
PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
"""How each file of a split model is named."""


@dataclass(frozen=True)
class ModelFile:
    path: Path
    """The first part, if the model is split, or the folder, if it is in safetensors."""
    parameters: int
    context: int
    template: str
    added_tokens: tuple[str, ...]
    bos: str
    eos: str
    adds_bos: bool
    sampling: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The fields of `Sampling` that the model's maker recommends."""


@dataclass(frozen=True)
class Header:
    fields: Mapping[str, Any]
    tensors: Mapping[str, int]
    """The bytes of each tensor, by name."""
    parameters: int
    narrow: int
    """The bytes of weights that have four bits or fewer."""
    size: int
    """How many bytes the file must have to hold its tensors."""

    def geometry(self) -> Geometry:
        shape = from_gguf(self.fields, tied="output.weight" not in self.tensors)
        return measured(shape, self.tensors, self.narrow, str(self.fields.get("general.architecture")))

    def ollama_trait(self) -> str:
        """Return what shows that Ollama wrote the file in a way that llama.cpp does not load, or "" if nothing does."""
        architecture = self.fields.get("general.architecture")
        sections = self.fields.get(f"{architecture}.rope.dimension_sections")
        if architecture == "gptoss":
            return "it calls its architecture gptoss"
        if isinstance(sections, tuple) and len(sections) == 3:
            return "it has three rope sections instead of four"
        if "token_embd.weight" in self.tensors and any(name.startswith(("v.", "mm.", "mtp.")) for name in self.tensors):
            return "it holds a second model's tensors"
        return ""


@dataclass(frozen=True)
class Contents:
    model: ModelFile
    geometry: Geometry
    ollama_trait: str
    projector: Path | None = None
    projector_damage: str = ""
    """What is wrong with a projector that cannot be read. The model works without it."""


def read_contents(path: Path) -> Contents:
    """Read a GGUF model's description and geometry. `path` may be any part of a split model."""
    names = parts_of(path.name)
    headers = [_read_file(path.with_name(name)) for name in names]
    tensors = {name: size for header in headers for name, size in header.tensors.items()}
    parameters = sum(each.parameters for each in headers)
    narrow = sum(each.narrow for each in headers)
    whole = replace(headers[0], tensors=tensors, parameters=parameters, narrow=narrow)
    try:
        contents = Contents(_described(path.with_name(names[0]), whole), whole.geometry(), whole.ollama_trait())
    except DAMAGE as error:
        raise _damaged(path) from error
    return _with_projector(contents)


def _with_projector(contents: Contents) -> Contents:
    """Add the projector that lies beside the model, if it is for images and has the model's width."""
    path = contents.model.path
    for name in projectors_for(path.name, (file.name for file in path.parent.glob("*.gguf"))):
        file = path.with_name(name)
        try:
            header = _read_file(file)
        except (Problem, OSError) as error:
            return replace(contents, projector_damage=str(error).splitlines()[0])
        if header.fields.get("clip.vision.projection_dim") == contents.geometry.shape.width:
            return replace(contents, geometry=replace(contents.geometry, vision=header.size), projector=file)
    return contents


def parts_of(name: str) -> list[str]:
    """Return the names of all the files of the model that `name` is one of."""
    part = PART.search(name)
    if not part:
        return [name]
    return [f"{name[: part.start()]}-{n:05}-of-{part[2]}.gguf" for n in range(1, max(1, int(part[2])) + 1)]


def read_header(data: bytes | mmap.mmap) -> Header:
    """Parse the header at the start of `data`. Raise one of DAMAGE if it is not whole."""
    return _Reader(data).header()


def _read_file(path: Path) -> Header:
    if PART.search(path.name) and not path.exists():
        raise Problem(f"{path} is missing.", "Put all the parts of the split model in one folder.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise Problem(f"{path} is not a GGUF file.", REMEDY)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                header = read_header(data)
            except DAMAGE as error:
                raise _damaged(path) from error
            if len(data) < header.size:
                raise Problem(f"{path} is truncated: it has {len(data):,} of {header.size:,} bytes.", REMEDY)
    return header


def _damaged(path: Path) -> Problem:
    return Problem(f"{path} is truncated or damaged: its header cannot be read.", REMEDY)


def _described(path: Path, header: Header) -> ModelFile:
    fields = header.fields
    tokens = fields.get("tokenizer.ggml.tokens", [])
    kinds = fields.get("tokenizer.ggml.token_type", [])
    bos, eos = (fields.get(f"tokenizer.ggml.{name}_token_id") for name in ("bos", "eos"))
    return ModelFile(
        path=path,
        parameters=header.parameters,
        context=fields.get(f"{fields.get('general.architecture')}.context_length", 0),
        template=fields.get("tokenizer.chat_template", ""),
        added_tokens=tuple(tokens[at] for at, kind in enumerate(kinds[: len(tokens)]) if kind in ADDED),
        bos="" if bos is None else tokens[bos],
        eos="" if eos is None else tokens[eos],
        adds_bos=fields.get("tokenizer.ggml.add_bos_token", False),
        sampling=from_gguf_fields(fields),
    )


@functools.cache
def _blocks() -> Mapping[int, tuple[int, int]]:
    """Return the weights and the bytes in a block of each tensor type.

    Only the package's constants are imported, since all of it would load NumPy.
    """
    package = importlib.util.find_spec("gguf")
    assert package
    spec = PathFinder.find_spec("gguf.constants", package.submodule_search_locations)
    assert spec and spec.loader
    constants = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(constants)
    return dict(constants.GGML_QUANT_SIZES)


@dataclass(frozen=True)
class _Texts:
    """An array of strings that are decoded when asked for.

    A vocabulary has hundreds of thousands, of which few are looked at.
    """

    data: bytes
    places: list[int]
    """The offset in `data` of each string's length field, and last that of the end."""

    def __len__(self) -> int:
        return len(self.places) - 1

    def __getitem__(self, index: int) -> str:
        return self.data[self.places[index] + LENGTH.size : self.places[index + 1]].decode(errors="replace")


class _Reader:
    def __init__(self, data: bytes | mmap.mmap) -> None:
        self.data = data
        self.at = 4

    def header(self) -> Header:
        _, tensors, keys = self.take("IQQ")
        fields = {self.value(STRING): self.value(*self.take("I")) for _ in range(keys)}
        places = sorted(self.tensor() for _ in range(tensors))
        sizes = {}
        end = 0
        for (offset, name, count, kind), following in zip(places, [*places[1:], *places[-1:]], strict=True):
            if kind in _blocks():
                block, block_bytes = _blocks()[kind]
                sizes[name] = count // block * block_bytes
            else:  # A type newer than the gguf package is for the engine to judge.
                sizes[name] = following[0] - offset
            end = max(end, offset + sizes[name])
        alignment = fields.get("general.alignment", 32)
        size = math.ceil(self.at / alignment) * alignment + end if end else self.at
        narrow = sum(sizes[name] for _, name, count, _ in places if 8 * sizes[name] < 5 * count)
        return Header(fields, sizes, sum(count for _, _, count, _ in places), narrow, size)

    def tensor(self) -> tuple[int, str, int, int]:
        """Read one tensor's offset, name, number of weights and type."""
        name = self.value(STRING)
        (dimensions,) = self.take("I")
        count = math.prod(self.take(f"{dimensions}Q"))
        kind, offset = self.take("IQ")
        return offset, name, count, kind

    def take(self, layout: str) -> tuple[Any, ...]:
        """Read the values of a little-endian struct layout, and move past them."""
        values = struct.unpack_from(f"<{layout}", self.data, self.at)
        self.at += struct.calcsize(f"<{layout}")
        return values

    def value(self, kind: int) -> Any:
        if kind == STRING:
            return self.take(f"{self.take('Q')[0]}s")[0].decode(errors="replace")
        if kind == ARRAY:
            item, count = self.take("IQ")
            if item in SCALARS:
                return self.take(f"{count}{SCALARS[item]}")
            return self.texts(count) if item == STRING else [self.value(item) for _ in range(count)]
        return self.take(SCALARS[kind])[0]

    def texts(self, count: int) -> _Texts:
        # This loop runs once for each token of a vocabulary, so it reads only local names.
        data = self.data
        start = self.at
        read_length = LENGTH.unpack_from
        end = 0
        places = [0]
        for _ in range(count):
            end += 8 + read_length(data, start + end)[0]
            places.append(end)
        return _Texts(self.take(f"{end}s")[0], places)
