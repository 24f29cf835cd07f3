"""What goes into a bundle: files, and what the bill of materials says of them."""

import json
import re
import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.hardware.digests import fingerprint
from inhouse.runtime.bundle.packing.writing import Source

OLDEST_GLIBC = (2, 28)
"""The oldest glibc that a bundle supports is RHEL 8's."""
LICENCE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Component:
    name: str
    version: str
    licence: str
    purl: str = ""
    kind: str = "library"
    has_licence_text: bool = False
    """Whether it brings the text of its licence. Otherwise the bundle adds the standard one."""


@dataclass(frozen=True)
class BundleContents:
    files: Mapping[str, Source] = field(default_factory=dict)
    components: tuple[Component, ...] = ()
    glibc: tuple[int, ...] = OLDEST_GLIBC
    """This is the oldest glibc that the contents run on."""
    growth: int = 0
    """How many bytes the contents take beyond their files, once they are unpacked."""


def together(parts: Iterable[BundleContents]) -> BundleContents:
    every = [BundleContents(), *parts]
    return BundleContents(
        {path: source for each in every for path, source in each.files.items()},
        tuple(sorted({component for each in every for component in each.components})),
        max(each.glibc for each in every),
        sum(each.growth for each in every),
    )


def kept(cache: Path, name: str, *recipe: object) -> Path:
    """Return the folder where what was fetched or built is cached for the next bundle."""
    return cache / "bundle" / f"{name}-{fingerprint(recipe)}"


def bill_of_materials(components: Iterable[Component], version: str, created: int) -> bytes:
    """Return the bill of materials in CycloneDX 1.6."""
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid4().urn,
        "version": 1,
        "metadata": {
            "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(created)),
            "component": {"type": "application", "name": "inhouse", "version": version},
        },
        "components": [
            {"type": each.kind, "name": each.name}
            | ({"version": each.version} if each.version else {})
            | ({"purl": each.purl} if each.purl else {})
            | ({"licenses": [{"license": {"name": each.licence}}]} if each.licence else {})
            for each in components
        ],
    }
    return json.dumps(document, indent=1).encode()
