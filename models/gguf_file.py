"""What a GGUF file says about its model.

The gguf package's reader makes several arrays per vocabulary entry, which costs seconds on every run.
"""

import math
import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gguf.constants import GGML_QUANT_SIZES, GGMLQuantizationType, TokenType

from inhouse.hardware.errors import Problem

SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
STRING, ARRAY = 8, 9
ADDED = (TokenType.UNKNOWN, TokenType.CONTROL, TokenType.USER_DEFINED)


@dataclass(frozen=True)
class ModelFile:
    path: Path
    parameters: int
    context: int
    template: str
    added_tokens: tuple[str, ...]
    bos: str
    eos: str
    adds_bos: bool


def read_model(path: Path) -> ModelFile:
    remedy = "Download or copy the file again."
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise Problem(f"{path} is not a GGUF file.", remedy)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                model, needed = _Header(data).read(path)
            except (struct.error, LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
                raise Problem(f"{path} is truncated or damaged: its header cannot be read.", remedy) from error
            if len(data) < needed:
                raise Problem(f"{path} is truncated: it has {len(data):,} of {needed:,} bytes.", remedy)
    return model


class _Header:
    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        self.at = 4

    def read(self, path: Path) -> tuple[ModelFile, int]:
        """The model, and the size that the file must have to hold its tensors."""
        _, tensors, keys = self.take("IQQ")
        fields = {self.value(STRING): self.value(*self.take("I")) for _ in range(keys)}
        parameters = end = 0
        for _ in range(tensors):
            self.value(STRING)
            count = math.prod(self.take(f"{self.take('I')[0]}Q"))
            kind, offset = self.take("IQ")
            # A type newer than the gguf package is for the engine to judge.
            block, block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType(kind)] if kind in GGML_QUANT_SIZES else (1, 0)
            parameters += count
            end = max(end, offset + count // block * block_bytes)
        alignment = fields.get("general.alignment", 32)
        tokens, kinds = fields.get("tokenizer.ggml.tokens", []), fields.get("tokenizer.ggml.token_type", [])
        bos, eos = (fields.get(f"tokenizer.ggml.{name}_token_id") for name in ("bos", "eos"))
        model = ModelFile(
            path=path,
            parameters=parameters * (fields.get("split.count") or 1),
            context=fields.get(f"{fields.get('general.architecture')}.context_length", 0),
            template=fields.get("tokenizer.chat_template", ""),
            added_tokens=tuple(token for token, kind in zip(tokens, kinds, strict=False) if kind in ADDED),
            bos="" if bos is None else tokens[bos],
            eos="" if eos is None else tokens[eos],
            adds_bos=fields.get("tokenizer.ggml.add_bos_token", False),
        )
        return model, (-(-self.at // alignment) * alignment + end if end else self.at)

    def take(self, layout: str) -> tuple[Any, ...]:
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
            return [self.value(item) for _ in range(count)]
        return self.take(SCALARS[kind])[0]
