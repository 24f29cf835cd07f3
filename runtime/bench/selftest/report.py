"""What a test of a host has found, in a form that can be sent to others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from inhouse.hardware.host import Host
from inhouse.models.memory import Load
from inhouse.models.metadata.geometry import Geometry
from inhouse.serving.planning.kinds import EngineName

Outcome = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    detail: str
    """What the user is told. It may quote paths and logs, and so is no part of the report."""
    figures: Mapping[str, float] = field(default_factory=dict)


def judged(is_right: bool, detail: str, **figures: float) -> Finding:
    return Finding("passed" if is_right else "failed", detail, figures)


@dataclass(frozen=True)
class CheckRecord:
    outcome: Outcome
    figures: Mapping[str, float]


@dataclass(frozen=True)
class HostReport:
    """All that it takes to plan the same launch again, beside what was measured."""

    format: Literal[1]
    version: str
    host: Host
    model: str
    """The model's name if the catalog has it, since any other name may be private."""
    geometry: Geometry
    engine: EngineName
    load: Load
    devices: Sequence[str]
    experts_in_ram: int
    checks: Mapping[str, CheckRecord]

    def to_json(self) -> str:
        return TypeAdapter(HostReport).dump_json(self, indent=2).decode() + "\n"

    @staticmethod
    def from_json(text: str) -> "HostReport":
        return TypeAdapter(HostReport).validate_json(text)


def anonymous(host: Host) -> Host:
    """Return the host without paths, other processes, or notes that could quote either."""
    return replace(
        host,
        gpus=tuple(replace(gpu, holders=()) for gpu in host.gpus),
        notes=(),
        nvcc=Path(host.nvcc).name,
        hipconfig=Path(host.hipconfig).name,
    )
