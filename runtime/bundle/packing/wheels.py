"""Python packages for the target: inhouse as it is installed here, what it needs, and the other engines' packages."""

import base64
import email
import hashlib
import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from email.message import Message
from importlib import metadata
from pathlib import Path

from inhouse.hardware.host import Host
from inhouse.models import offline
from inhouse.models.fetching.steps import PIP, PIP_REMEDY, making, run_step
from inhouse.models.progress import Progress
from inhouse.runtime.bundle.manifest import INSTALLER
from inhouse.runtime.bundle.packing import target
from inhouse.runtime.bundle.packing.contents import LICENCE, OLDEST_GLIBC, BundleContents, Component, kept, together
from inhouse.runtime.bundle.packing.interpreter import VERSION
from inhouse.runtime.bundle.packing.writing import Source
from inhouse.runtime.daemon.address import LAYERS

TOP = Path(__file__).parents[3]
FAR_SIDE = {
    "hardware": ("__init__", "errors", "folder_lock", "programs", "units"),
    "models": ("__init__", "progress", "shipped"),
    "runtime": ("__init__",),
    "runtime/bundle": (
        *("__init__", "fleet_policy", "install", "layout", "manifest"),
        *("parts", "reading", "releases", "signing"),
    ),
}
"""These are the installer's modules."""
UNSTATED = {"agent-client-protocol": "Apache-2.0", "tokenizers": "Apache-2.0"}
"""The licences of the packages whose metadata names none, as their repositories give them."""
WHOLE_LICENCE = re.compile(rb"Redistribution and use in source and binary forms|Permission is hereby granted")
"""With these words of the BSD and MIT licences, a package's description holds its licence."""
COMPILED = 1.5
"""A package's bytecode takes this many times the size of its source."""


def core(host: Host, cache: Path, progress: Progress) -> BundleContents:
    """Return inhouse and its packages at the versions that are installed here.

    They are for the oldest glibc, so that one bundle serves many machines.
    """
    own = metadata.distribution("inhouse")
    wanted = [each for each in own.requires or () if "extra ==" not in each]
    pins = sorted({f"{each.name}=={each.version}" for each in metadata.distributions()} - {f"inhouse=={own.version}"})
    folder = downloaded("inhouse", wanted, pins, _tags(host, OLDEST_GLIBC), cache, progress)
    files = {INSTALLER: installer(), f"wheels/inhouse-{own.version}-py3-none-any.whl": _own_wheel(own)}
    return together([BundleContents(files), *(_packed(wheel, "wheels") for wheel in sorted(folder.glob("*.whl")))])


def of_engine(engine: str, wanted: Sequence[str], host: Host, cache: Path, progress: Progress) -> BundleContents:
    folder = downloaded(engine, wanted, (), _tags(host, host.glibc), cache, progress)
    return together(_packed(wheel, f"engines/{engine}/wheels") for wheel in sorted(folder.glob("*.whl")))


def installer() -> bytes:
    paths = [f"{folder}/{name}.py" for folder, names in FAR_SIDE.items() for name in names]
    start = {"__main__.py": b"from inhouse.runtime.bundle.install import main\nmain()\n", "inhouse/__init__.py": b""}
    return _zipped(start | {f"inhouse/{path}": (TOP / path).read_bytes() for path in paths})


def described(text: bytes, tags: str, *, has_licence_text: bool) -> BundleContents:
    """Describe a package from its METADATA and its tags."""
    fields = email.message_from_string(text.decode(errors="replace").partition("\n\n")[0])
    name = re.sub(r"[-_.]+", "-", fields["Name"]).lower()
    version = fields["Version"]
    glibcs = [(2, int(minor)) for minor in re.findall(r"manylinux_2_(\d+)", tags)]
    purl = f"pkg:pypi/{name}@{version.replace('+', '%2B')}"
    component = Component(name, version, _licence(fields) or UNSTATED.get(name, ""), purl, "library", has_licence_text)
    return BundleContents({}, (component,), min(glibcs, default=OLDEST_GLIBC))


def downloaded(
    name: str, wanted: Sequence[str], pins: Sequence[str], tags: Sequence[str], cache: Path, progress: Progress
) -> Path:
    folder = kept(cache, f"wheels-{name}", wanted, pins, tags, VERSION)
    with making(folder, progress) as draft:
        if draft:
            offline.before_download(f"{name}'s packages")
            (draft / "pins.txt").write_text("\n".join(pins))
            options = ["--only-binary=:all:", *(f"--platform={tag}" for tag in tags), f"--constraint={draft}/pins.txt"]
            command = [*PIP, "download", *options, f"--dest={draft}", *wanted]
            run_step(f"Downloading {name}'s packages for the bundle", command, progress, PIP_REMEDY)
    return folder


def _tags(host: Host, glibc: tuple[int, ...]) -> list[str]:
    """Return the platform tags, best first. pip adds the older releases of macOS by itself."""
    if host.system == "Darwin":
        return [f"macosx_{target.MACOS}_0_arm64"]
    names = [*(f"manylinux_2_{minor}" for minor in range(min(glibc[1], 99), 4, -1)), "manylinux2014"]
    return [f"{name}_{host.machine}" for name in names]


def _packed(wheel: Path, place: str) -> BundleContents:
    with zipfile.ZipFile(wheel) as archive:
        (record,) = (name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        texts = [*_licence_files(archive)]
        if not texts and WHOLE_LICENCE.search(archive.read(record)):
            texts = [record]
        package = described(archive.read(record), wheel.name, has_licence_text=bool(texts))
        files: dict[str, Source] = {f"{place}/{wheel.name}": wheel}
        for name in texts:
            files[f"licences/pypi/{package.components[0].name}/{name.partition('/')[2] or name}"] = archive.read(name)
        size = sum(info.file_size for info in archive.infolist())
        bytecode = COMPILED * sum(info.file_size for info in archive.infolist() if info.filename.endswith(".py"))
    return BundleContents(files, package.components, package.glibc, int(size + bytecode))


def _licence_files(archive: zipfile.ZipFile) -> Iterator[str]:
    for name in archive.namelist():
        is_text = LICENCE.search(name.rpartition("/")[2]) and not name.endswith((".py", ".pyi", ".json", ".so"))
        if is_text or (".dist-info/licenses/" in name and not name.endswith("/")):
            yield name


def _licence(fields: Message) -> str:
    """Return the licence's short name. The License field is often a whole text."""
    classes = [each.rpartition(" :: ")[2] for each in fields.get_all("Classifier", []) if each.startswith("License")]
    stated = fields.get("License", "").strip()
    short = stated if len(stated) < 60 else ""
    return fields.get("License-Expression") or short or ", ".join(classes) or stated.partition("\n")[0][:100]


def _own_wheel(own: metadata.Distribution) -> bytes:
    """Make inhouse's wheel from the files that are running, which works for a checkout and an installed copy."""
    folders = (TOP / name for name in (*LAYERS, "docs"))
    found = (file for folder in folders for file in sorted(folder.rglob("*")) if "__pycache__" not in file.parts)
    files = {f"inhouse/{file.relative_to(TOP)}": file.read_bytes() for file in found if file.is_file()}
    info = f"inhouse-{own.version}.dist-info"
    # In a checkout, what is found may be setuptools' own record.
    files[f"{info}/METADATA"] = (own.read_text("METADATA") or own.read_text("PKG-INFO") or "").encode()
    files[f"{info}/entry_points.txt"] = (own.read_text("entry_points.txt") or "").encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: inhouse\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    rows = [
        f"{name},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
        for name, data in files.items()
    ]
    return _zipped(files | {f"{info}/RECORD": "".join([*rows, f"{info}/RECORD,,\n"]).encode()})


def _zipped(files: Mapping[str, bytes]) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return data.getvalue()
