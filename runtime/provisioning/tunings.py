"""The tuning that `inhouse bench --tune` found best for a model on this host, and what the settings make of it."""

import contextlib
import json
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from inhouse.agent.workspace.disk import replace_file
from inhouse.hardware.digests import fingerprint
from inhouse.hardware.host import Host
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.serving.planning.tuning import Tuning

FORMAT = 1


def file_for(paths: Paths, host: Host, model: str) -> Path:
    """Return the tuning's file. Its name depends on the hardware, since several machines may share a home folder."""
    facts = (host.cpu.name, host.cores, [gpu.name for gpu in host.gpus], model)
    return paths.cache / "tunings" / f"{fingerprint(facts, 16)}.json"


def keep(file: Path, model: str, tuning: Tuning) -> None:
    replace_file(file, json.dumps({"format": FORMAT, "model": model, "tuning": asdict(tuning)}).encode())


def kept(file: Path) -> Tuning:
    """Return the stored tuning. One that cannot be read counts as none."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if (found := json.loads(file.read_bytes()))["format"] == FORMAT:
            return TypeAdapter(Tuning).validate_python(found["tuning"])
    return Tuning()


def overridden(tuning: Tuning, settings: Settings) -> Tuning:
    tuning = replace(tuning, threads=settings.threads or tuning.threads)
    return tuning if settings.speculation else tuning.without_speculation()
