"""The Python that a bundle brings, with ripgrep. conda-forge's runs from any folder, and has its own SQLite."""

import json
import re
import shutil
import sys
import tarfile
from collections.abc import Collection, Iterator
from pathlib import Path

from inhouse.hardware.host import Host
from inhouse.models import offline
from inhouse.models.fetching.steps import making, require_space
from inhouse.models.progress import Progress
from inhouse.runtime.bundle.manifest import PYTHON
from inhouse.runtime.bundle.packing import target
from inhouse.runtime.bundle.packing.contents import OLDEST_GLIBC, BundleContents, Component, kept
from inhouse.runtime.bundle.packing.writing import tree
from inhouse.serving.engines.llama.toolchain import from_conda

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
"""The bundle has this Python's version, so that pip resolves the packages as the bundle's will need them."""
SEEN_AT = "/usr/local/lib/inhouse/current/python"
"""OpenSSL's paths are fixed at installation. They must not lead into a folder that another user could make."""
UNUSED = re.compile(
    r"python/(bin/(?!(python[\d.]*|rg|node)$).*|conda-meta/.*|.*\.a|include/(?!python).*|lib/node_modules"
    r"|(share/)?(man|doc|info)|sbin|compiler_compat|[^/]*-linux-gnu)"
)


def interpreter(host: Host, cache: Path, progress: Progress, *, with_node: bool) -> BundleContents:
    packages = [f"python={VERSION}", "ripgrep"]
    if with_node:
        packages.append("nodejs>=22")
    if host.system == "Linux":
        packages.append("libstdcxx")  # Wheels expect the system's, which a bare one lacks.
    linux = {"__linux": "4.18", "__glibc": target.dotted(OLDEST_GLIBC)}
    system = {"__unix": "0"} | (linux if host.system == "Linux" else {"__osx": str(target.MACOS)})
    other = {"subdir": target.SUBDIRS[target.platform_of(host)], "system": system, "seen_at": SEEN_AT}
    folder = kept(cache, "python", packages, other)
    with making(folder, progress) as draft:
        if draft:
            offline.before_download("a Python for the bundle")
            require_space(draft, 2**30, "A Python for the bundle")
            from_conda("a Python for the bundle", packages, draft / "python", cache, progress, other)
            record_packages(draft / "python", draft)
            with tarfile.open(draft / PYTHON, "w") as tar:
                tar.add(draft / "python", "python", filter=_for_anyone)
            shutil.rmtree(draft / "python")
    files = dict(tree(folder / "licences", "licences")) | {PYTHON: folder / PYTHON}
    return BundleContents(files, tuple(recorded_packages(folder)), growth=(folder / PYTHON).stat().st_size)


def record_packages(prefix: Path, folder: Path, libraries: Collection[str] | None = None) -> None:
    """Put into `folder` the names and licences of the packages in `prefix`, or of those that hold `libraries`."""
    found = []
    for record in (json.loads(file.read_bytes()) for file in sorted(prefix.glob("conda-meta/*.json"))):
        if libraries is None or any(path.rpartition("/")[2] in libraries for path in record["files"]):
            name = record["name"]
            version = record["version"]
            purl = f"pkg:conda/{name}@{version}?build={record['build']}&channel=conda-forge&subdir={record['subdir']}"
            found.append([name, version, record.get("license", ""), purl])
            package = Path(record["extracted_package_dir"])
            for texts in filter(Path.is_dir, (package / "info/licenses", package / "share/licenses")):
                shutil.copytree(texts, folder / f"licences/conda/{name}", dirs_exist_ok=True)
    (folder / "packages.json").write_text(json.dumps(found))


def recorded_packages(folder: Path) -> Iterator[Component]:
    for name, version, licence, purl in json.loads((folder / "packages.json").read_bytes()):
        yield Component(name, version, licence, purl, has_licence_text=(folder / f"licences/conda/{name}").is_dir())


def _for_anyone(info: tarfile.TarInfo) -> tarfile.TarInfo | None:
    info.uid = info.gid = 0
    info.uname = info.gname = ""
    info.mode = 0o755 if info.mode & 0o100 else 0o644
    return None if UNUSED.fullmatch(info.name) else info
