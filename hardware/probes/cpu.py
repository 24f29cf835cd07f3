"""The processor's name and the instruction sets that matter to inference."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

INFERENCE_SETS = re.compile(r"sse4_2|avx.*|fma|f16c|bmi2|amx.*|asimd(dp|hp)?|i8mm|bf16|sve2?|sme2?")


@dataclass(frozen=True)
class Cpu:
    name: str
    instruction_sets: tuple[str, ...]


def probe(root: Path) -> Cpu:
    info = root / "proc/cpuinfo"
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = (fields.get("flags") or fields.get("Features", "")).split()
    return Cpu(
        name=fields.get("model name") or platform.machine(),
        instruction_sets=tuple(sorted(filter(INFERENCE_SETS.fullmatch, flags))),
    )
