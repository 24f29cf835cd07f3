"""Downloads from the model hub, resumed and checked.

huggingface_hub supplies the addresses, the token and the HTTP session, and with them the user's mirror, proxy and
certificates. Its own `hf_hub_download` drops a partial file when the process ends, and checks only the size.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # Read when huggingface_hub is imported.

import httpx2
import huggingface_hub as hf
from huggingface_hub import constants, errors
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models import offline
from inhouse.models.catalog import Entry, Unavailable
from inhouse.models.fetching.download import RemoteFile, fetch
from inhouse.models.fetching.retries import patiently
from inhouse.models.metadata.geometry import Geometry, estimated
from inhouse.models.metadata.gguf_file import DAMAGE, PART, parts_of, read_header
from inhouse.models.metadata.projector import is_projector, projectors_for
from inhouse.models.metadata.safetensors_folder import weights_among
from inhouse.models.metadata.shape import from_config
from inhouse.models.progress import Progress

ANSWER_SECONDS = 60
HEADER = 32 * 2**20
"""How many bytes of a GGUF file's start are fetched to read its header. This holds the largest vocabularies."""


def remote_files(entry: Entry, progress: Progress) -> list[RemoteFile]:
    with _explained(entry):
        pins = entry.files or patiently(partial(_choose_files, entry), progress.note)
        return [patiently(partial(_describe, entry, name, pin), progress.note) for name, pin in pins.items()]


def projector_file(entry: Entry, weights: str, progress: Progress) -> RemoteFile | None:
    """Return the entry's projector. If the entry names no files, it is the one that goes with the file `weights`."""
    with _explained(entry):
        if entry.projector:
            pins = {entry.projector.file: entry.projector.sha256}
        else:
            names = [] if entry.files else patiently(partial(_listing, entry), progress.note)
            pins = dict.fromkeys(projectors_for(weights, map(str, names)), "")
        return next((patiently(partial(_describe, entry, *pin), progress.note) for pin in pins.items()), None)


def licence_files(entry: Entry, progress: Progress) -> list[RemoteFile]:
    """Return the model's licence and its card, as far as the repository has them."""
    found = []
    for name in ("LICENSE", "LICENSE.txt", "LICENSE.md", "NOTICE", "README.md"):
        with contextlib.suppress(Unavailable), _explained(entry):
            found.append(patiently(partial(_describe, entry, name, ""), progress.note))
    return found


def geometry(entry: Entry, progress: Progress) -> Geometry | None:
    """Read the geometry from the start of the repository's GGUF or from its config.json.

    Return None if neither has it.
    """
    files = remote_files(entry, progress)
    first = next((file for file in files if file.name.endswith(".gguf") or file.name == "config.json"), None)
    if first is None:
        return None
    with _explained(entry):
        start = patiently(partial(_start_of, first), progress.note)
    try:
        if first.name == "config.json":
            size = 0 if entry.form == "gguf" else sum(file.size for file in files)
            return estimated(from_config(json.loads(start)), entry.quantisation, size)
        found = read_header(start).geometry()
    except DAMAGE:
        return None
    if len(files) == 1:
        return found
    # Only the first part's tensors are known, so whether the output is tied is not.
    return estimated(found.shape.model_copy(update={"tied": False}), first.name.upper(), sum(f.size for f in files))


def _start_of(file: RemoteFile) -> bytes:
    start = bytearray()
    with _fetching(file.url, {}) as response:
        for chunk in response.iter_bytes():
            start += chunk
            if len(start) >= HEADER:
                break
    return bytes(start)


def download(entry: Entry, file: RemoteFile, folder: Path, progress: Progress) -> Path:
    with _explained(entry):
        return fetch(
            file, folder, _fetching, progress, f"Check any mirror or proxy, then run: inhouse pull {entry.name}"
        )


@contextlib.contextmanager
def _fetching(url: str, more: Mapping[str, str]) -> Iterator[httpx2.Response]:
    headers = {**build_hf_headers(), "Accept-Encoding": "identity", **more}
    timeout = max(ANSWER_SECONDS, constants.HF_HUB_DOWNLOAD_TIMEOUT)
    with hf.get_session().stream("GET", url, headers=headers, timeout=timeout) as response:
        hf_raise_for_status(response)
        yield response


def _describe(entry: Entry, name: str, pin: str) -> RemoteFile:
    url = hf.hf_hub_url(entry.repository, name, revision=entry.revision)
    metadata = hf.get_hf_file_metadata(url, timeout=ANSWER_SECONDS)
    digest = pin or metadata.etag or ""
    if metadata.size is None or len(digest) not in (40, 64) or not digest.isalnum():
        raise Problem(f"{constants.ENDPOINT} gives no size or checksum for {name}.", "Check HF_ENDPOINT.")
    if len(metadata.etag or "") == 64 and metadata.etag != digest:
        raise Unavailable(
            f"{name} in {entry.repository} has been replaced since the catalog pinned it.",
            "Upgrade inhouse, or download the file yourself and pass its path as --model.",
        )
    return RemoteFile(name, url, metadata.size, digest)


def _listing(entry: Entry) -> list[PurePosixPath]:
    try:
        listing = hf.model_info(entry.repository, revision=entry.revision, timeout=ANSWER_SECONDS).siblings or ()
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise Problem(f"{constants.ENDPOINT} did not answer as a model hub does.", "Check HF_ENDPOINT.") from error
    return [PurePosixPath(file.rfilename) for file in listing]


def _choose_files(entry: Entry) -> Mapping[str, str]:
    """Return the repository's GGUF of the wanted quantisation, or else its safetensors and their settings.

    Never code.
    """
    names = _listing(entry)
    weights = (str(name) for name in names if name.suffix == ".gguf" and not is_projector(name.name))
    ggufs = {PART.sub(".gguf", name).removesuffix(".gguf"): name for name in weights if entry.form == "gguf"}
    any_will_do = len(ggufs) == 1 and "quantisation" not in entry.model_fields_set
    wanted = re.compile(rf"(^|[-_./]){re.escape(entry.quantisation)}$", re.IGNORECASE)
    if chosen := next((name for stem, name in ggufs.items() if any_will_do or wanted.search(stem)), None):
        return dict.fromkeys(parts_of(chosen), "")
    top = [name for name in names if len(name.parts) == 1]
    if tensors := weights_among(list(map(str, top))):
        return dict.fromkeys(
            [*tensors, *(str(name) for name in top if name.suffix in (".json", ".model", ".jinja"))], ""
        )
    if entry.form != "gguf":
        raise UsageProblem(f"{entry.repository} holds no safetensors weights.", "Name another, or leave out --engine.")
    raise UsageProblem(
        f"{entry.repository} holds neither safetensors weights nor a {entry.quantisation} GGUF.",
        f"Name a quantisation that it has, as in: --model {entry.repository}:Q8_0",
    )


@contextlib.contextmanager
def _explained(entry: Entry) -> Iterator[None]:
    """Check that downloading is allowed, and turn the hub's errors into Problems."""
    offline.before_download(entry.name)
    again = f"run: inhouse pull {entry.name}"
    try:
        yield
    except errors.OfflineModeIsEnabled as error:
        raise Problem(
            f"{entry.name} is not downloaded, and HF_HUB_OFFLINE is set.", f"Unset it, then {again}"
        ) from error
    except errors.HFValidationError as error:
        raise UsageProblem(f"{entry.repository} is not a repository's name.", "Write it as OWNER/NAME.") from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        cause = f"{constants.ENDPOINT} refused {entry.repository} (HTTP {status})."
        remedy = f"Wait a little, then {again}"
        if status in (401, 403, 404):
            remedy = f"Check the name, and set HF_TOKEN if the model is gated or private; then {again}"
        if status in (401, 403, 404, 410, 451):
            raise Unavailable(cause, remedy) from error
        raise Problem(cause, remedy) from error
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Problem(
            f"The download of {entry.name} from {constants.ENDPOINT} stopped: {str(error) or type(error).__name__}",
            f"Check the connection, HTTPS_PROXY, HF_ENDPOINT and SSL_CERT_FILE. To resume, {again}",
        ) from error
