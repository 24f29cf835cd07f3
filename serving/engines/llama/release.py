"""llama.cpp's official builds, checked against the digests that are published with them."""

import os
import shutil
import tarfile
from pathlib import Path, PurePosixPath

import httpx2

from inhouse.hardware.errors import Problem
from inhouse.models import offline
from inhouse.models.fetching.download import RemoteFile, fetch
from inhouse.models.fetching.retries import patiently
from inhouse.models.fetching.steps import require_space
from inhouse.models.progress import Progress
from inhouse.serving.engines.llama.ways import Release

RELEASES = "https://api.github.com/repos/ggml-org/llama.cpp/releases"
MIRROR = "INHOUSE_LLAMA_RELEASES"
REMEDY = f"Check the connection, HTTPS_PROXY and {MIRROR}, then run: inhouse engines install llama-server"
UNPACKED = 3.5
"""How many times its own size an archive takes together with its contents."""


def install(release: Release, tag: str, folder: Path, parts: Path, progress: Progress) -> None:
    """Unpack the programs and their libraries into `folder`. What has arrived waits in `parts` for another try."""
    name = f"llama-{tag}-bin-{release.platform}.tar.gz"
    source = os.environ.get(MIRROR) or RELEASES
    offline.before_download(name)
    try:
        with httpx2.Client(follow_redirects=True, timeout=60) as client:
            url = f"{source.rstrip('/')}/tags/{tag}"
            listing = patiently(lambda: client.get(url).raise_for_status(), progress.note)
            names = [name, f"cudart-{name}"] if release.backend == "cuda" else [name]
            files = [_described(listing, each) for each in names]
            require_space(folder, int(UNPACKED * sum(file.size for file in files)), name)
            parts.mkdir(exist_ok=True)
            for file in files:
                archive = fetch(file, parts, lambda at, more: client.stream("GET", at, headers=more), progress, REMEDY)
                _unpack(archive, folder)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise Problem(f"The download of {name} stopped: {reason}", REMEDY) from error
    except (tarfile.TarError, EOFError) as error:
        raise Problem(f"{name} cannot be unpacked: {error}.", REMEDY) from error
    shutil.rmtree(parts)


def _described(listing: httpx2.Response, name: str) -> RemoteFile:
    try:
        (asset,) = (each for each in listing.json()["assets"] if each["name"] == name)
        digest = bytes.fromhex(asset["digest"].removeprefix("sha256:")).hex()
        if len(digest) == 64:
            return RemoteFile(name, str(asset["browser_download_url"]), int(asset["size"]), digest)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise Problem(f"{listing.url} does not list {name} with a SHA-256.", REMEDY)


def _unpack(archive: Path, folder: Path) -> None:
    """Unpack every file straight into `folder`, since the programs look for their libraries beside themselves.

    No name or link can then lead out of it.
    """
    with tarfile.open(archive) as tar:
        for member in tar:
            target = folder / PurePosixPath(member.name).name
            if member.issym():
                target.symlink_to(PurePosixPath(member.linkname).name)
            elif member.isfile() and (data := tar.extractfile(member)):
                target.unlink(missing_ok=True)
                with target.open("xb") as out:
                    shutil.copyfileobj(data, out)
                target.chmod(member.mode & 0o755)
