"""The machine that a bundle is for."""

import json
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import Host
from inhouse.runtime.bundle.packing.contents import OLDEST_GLIBC

SUBDIRS = {("Linux", "x86_64"): "linux-64", ("Linux", "aarch64"): "linux-aarch64", ("Darwin", "arm64"): "osx-arm64"}
"""This maps each supported platform to conda's name for it."""
MACOS = 14
MOST_BYTES = 2**20
REMEDY = "On that machine, run inhouse doctor --json, or the script that this prints: inhouse bundle host-script"


def read(file: Path) -> Host:
    """Return the machine that the file describes, as it would be with nothing else running."""
    try:
        with file.open("rb") as data:
            report = json.loads(data.read(MOST_BYTES))
        if report["format"] != 1:
            raise UsageProblem(f"{file} has a format that this inhouse does not know.", "Upgrade inhouse.")
        return replace(TypeAdapter(Host).validate_python(report["host"]), nodes=1).idle()
    except OSError as error:
        raise UsageProblem(f"{file} cannot be read: {error.strerror}.", REMEDY) from error
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageProblem(
            f"{'.'.join(map(str, ('host', *first['loc'])))} in {file}: {first['msg']}.", REMEDY
        ) from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UsageProblem(f"{file} does not describe a machine.", REMEDY) from error


def require_supported(host: Host) -> None:
    if platform_of(host) not in SUBDIRS:
        known = ", ".join(" on ".join(each) for each in SUBDIRS)
        raise Problem(f"There is no bundle for {host.system} on {host.machine}.", f"There are bundles for {known}.")
    if host.system == "Linux" and host.glibc < OLDEST_GLIBC:
        has = f"glibc {dotted(host.glibc)}" if host.glibc else "no glibc"
        raise Problem(f"The target has {has}, and the packages need {dotted(OLDEST_GLIBC)}.", "Use a container there.")
    if host.machine == "x86_64" and "sse4_2" not in host.cpu.instruction_sets:
        remedy = "If it is a virtual machine, give it the host's CPU type."
        raise Problem(f"The target's {host.cpu.name} lacks SSE4.2, which NumPy needs.", remedy)


def platform_of(host: Host) -> tuple[str, str]:
    return host.system, host.machine


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
