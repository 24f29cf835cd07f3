"""What a bundle says that it holds. See docs/formats.md."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath

from inhouse.hardware.errors import Problem

FORMAT = 1
SCRIPT = "install.sh"
MANIFEST = "manifest.json"
SIGNATURE = "manifest.sig"
SEAL = "manifest.sha256"
PREAMBLE = (MANIFEST, SIGNATURE, SEAL)
PYTHON = "python.tar"
INSTALLER = "installer.zip"
BOOT = (PYTHON, INSTALLER)
"""The script itself checks and unpacks these, to have something to run."""
MOST_BYTES = 32 * 2**20
COPY_AGAIN = "Copy the bundle again, or make a new one with: inhouse bundle create FILE"


@dataclass(frozen=True)
class ManifestItem:
    path: str
    size: int = 0
    sha256: str = ""
    executable: bool = False
    link: str = ""
    """This is where it points, if it is a symbolic link."""


@dataclass(frozen=True)
class Platform:
    system: str
    machine: str
    glibc: str = ""
    """This is the oldest glibc that will do."""

    def __str__(self) -> str:
        glibc = f" with glibc {self.glibc} or later" if self.glibc else ""
        return f"{self.system} on {self.machine}{glibc}"


@dataclass(frozen=True)
class Manifest:
    version: str
    created: int
    platform: Platform
    script_sha256: str = ""
    items: tuple[ManifestItem, ...] = ()

    def names(self, folder: str) -> list[str]:
        """Return the names in one of the bundle's folders: its models, its engines or its MCP servers."""
        inside = (item.path.split("/") for item in self.items if item.path.startswith(f"{folder}/"))
        return sorted({steps[1] for steps in inside})

    def encoded(self) -> bytes:
        head = json.dumps({"format": FORMAT, **vars(self), "platform": asdict(self.platform), "items": []})
        lines = ",\n".join(json.dumps({key: at for key, at in vars(item).items() if at}) for item in self.items)
        return f"{head.removesuffix(']}')}\n{lines}\n]}}\n".encode()


def decoded(data: bytes) -> Manifest:
    try:
        fields = json.loads(data)
        if fields.pop("format") != FORMAT:
            raise Problem("The bundle has a format that this inhouse does not know.", "Verify it with a newer one.")
        items = tuple(ManifestItem(**item) for item in fields.pop("items"))
        manifest = Manifest(**fields | {"platform": Platform(**fields["platform"]), "items": items})
        kinds = {tuple(map(type, vars(item).values())) for item in items}
        if kinds <= {(str, int, str, bool, str)} and 0 <= manifest.created < 2**33 and type(manifest.created) is int:
            return manifest
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise Problem(f"The bundle's {MANIFEST} cannot be read.", COPY_AGAIN)


def escapes(items: Sequence[ManifestItem]) -> Iterator[str]:
    """Yield a fault for whatever could have a file written or read outside the folder for `items`."""
    links = {item.path.casefold() for item in items if item.link}  # A Mac's disk does not tell case apart.
    for item in items:
        if not _descends(item.path):
            yield f"{item.path} is a path that points outside"
        elif links and any(str(above) in links for above in PurePosixPath(item.path.casefold()).parents):
            yield f"{item.path} lies behind a link"
        elif item.link:
            # A ".." after a name could climb out of another link, so only leading ones are allowed.
            rest = re.sub(r"^(\.\./)+", "", item.link)
            reached = posixpath.normpath(posixpath.join(posixpath.dirname(item.path), item.link))
            if not (_descends(rest) and _descends(reached)):
                yield f"{item.path} is a link that points outside, to {item.link}"


def _descends(path: str) -> bool:
    return "\0" not in path and not {"", ".", ".."} & set(path.split("/"))
