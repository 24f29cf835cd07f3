"""Holding the choice of a model to the setting `approved_models`. See docs/fleet.md."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from inhouse.hardware.digests import file_sha256, fingerprint
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models.catalog import Entry, catalog
from inhouse.models.metadata.projector import PROJECTOR
from inhouse.models.progress import Progress
from inhouse.models.store import stored_name
from inhouse.runtime.config.settings import LOCKED, locked

Approved = Sequence[str] | None
"""None approves every model."""


def is_approved(entry: Entry, approved: Approved) -> bool:
    """Say whether a local model is approved. It goes by where the weights are from, since a user can name any."""
    if approved is None:
        return True
    if entry.path:
        real = Path(os.path.realpath(entry.path))
        return any(real.is_relative_to(os.path.realpath(each)) for each in approved if each.startswith("/"))
    names = set[str]()
    if entry.repository.lower() not in catalog():  # A folder in the store is taken for a repository of its name.
        names = {entry.repository, f"{entry.repository}:{entry.quantisation}"}
    if (original := catalog().get(entry.name)) and _origin(entry) == _origin(original):
        names |= {entry.name, entry.model, f"{entry.model}:{entry.quantisation}"}
    return not set(map(str.lower, names)).isdisjoint(map(str.lower, approved))


def require_local(entry: Entry, approved: Approved) -> None:
    if not is_approved(entry, approved):
        raise refusal(f"The model {entry.path or entry.name} is not approved.", approved)


def require_remote(url: str, name: str | None, approved: Approved) -> None:
    """Refuse a model that is not approved at this endpoint. Without a name, refuse an endpoint that has none."""
    if approved is None:
        return
    listed = (each.partition("@http") for each in approved)
    patterns = [pattern for pattern, at, rest in listed if at and _same_endpoint(f"http{rest}", url)]
    if not patterns:
        raise refusal("No model is approved at this endpoint.", approved)
    if name is not None and not any(fnmatchcase(name, pattern) for pattern in patterns):
        raise refusal(f"The model {name} is not approved at this endpoint.", approved)


def require_genuine(entry: Entry, weights: Path, cache: Path, progress: Progress) -> None:
    """Refuse stored weights that differ from the catalog's checksums. A file is read again only once it changes."""
    pins = dict(entry.files)
    if entry.projector and weights.with_name(PROJECTOR).exists():
        pins[entry.projector.file] = entry.projector.sha256
    for name, digest in pins.items():
        if digest and name.endswith(".gguf") and not entry.path:
            file = weights.with_name(stored_name(name))
            status = file.stat()
            mark = cache / "verified" / fingerprint((digest, status.st_ino, status.st_size, status.st_ctime_ns), 32)
            if not mark.exists():
                progress.note(f"Checking that {file} is the approved {entry.name}.")
                if file_sha256(file) != digest:
                    raise Problem(
                        f"{file} is not the approved {entry.name}: its checksum differs.",
                        f"Remove it with: inhouse models remove {entry.name}",
                    )
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()


def refusal(cause: str, approved: Approved) -> UsageProblem:
    source = LOCKED if "approved_models" in locked() else "The setting approved_models"
    return UsageProblem(cause, f"{source} approves: {', '.join(approved or ()) or 'none'}")


def _origin(entry: Entry) -> tuple[object, ...]:
    return entry.repository, entry.revision, entry.files, entry.form, entry.projector


def _same_endpoint(one: str, other: str) -> bool:
    return one.rstrip("/").removesuffix("/v1") == other.rstrip("/").removesuffix("/v1")
