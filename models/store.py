"""The models on this machine: one folder each, which exists only once it is complete."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from inhouse.hardware.errors import Problem
from inhouse.models import shipped
from inhouse.models.catalog import Entry, unlisted
from inhouse.models.fetching.steps import making, require_space
from inhouse.models.metadata.gguf_file import PART, Contents, read_contents
from inhouse.models.metadata.projector import PROJECTOR, is_projector
from inhouse.models.metadata.safetensors_folder import read_folder
from inhouse.models.progress import Progress

FORMAT = 1
WEIGHTS = "model.gguf"
Convert = Callable[[Path, Path, str], None]
"""A function that makes a GGUF file with a given quantisation from a folder of safetensors."""


@dataclass(frozen=True)
class Store:
    root: Path

    def folder(self, entry: Entry) -> Path:
        """Return the model's folder in the user's store, or in the bundle's if only that has it."""
        return self._find(entry.name) or self._pulled_by_repository(entry) or self.root / _folder_name(entry.name)

    def _find(self, name: str) -> Path | None:
        own = self.root / _folder_name(name)
        return own if own.exists() else shipped.find("models", own.name)

    def _pulled_by_repository(self, entry: Entry) -> Path | None:
        """Return the folder of the same weights, if they were pulled by their repository before they had an entry."""
        pins = {name: digest for name, digest in entry.files.items() if digest}
        folder = self._find(entry.repository) if pins and entry.form == "gguf" else None
        if folder:
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                manifest = json.loads((folder / "manifest.json").read_bytes())
                same_files = pins.items() <= manifest["downloaded"].items()
                if same_files and manifest["quantisation"] in (None, entry.quantisation):
                    return folder
        return None

    def has(self, entry: Entry) -> bool:
        return not entry.in_place and self.folder(entry).exists()

    def weights(self, entry: Entry) -> Path:
        folder = self.folder(entry)
        if entry.form != "gguf":
            return folder
        return min(folder.glob("model-*-of-*.gguf"), default=folder / WEIGHTS)

    def size(self, entry: Entry) -> int:
        return sum(file.stat().st_size for file in self.folder(entry).iterdir())

    def recorded_digests(self, entry: Entry) -> dict[str, str]:
        """Return the SHA-256 that each file had when it was downloaded. A conversion has none, nor has a small file."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            downloaded = json.loads((self.folder(entry) / "manifest.json").read_bytes())["downloaded"]
            return {stored_name(name): digest for name, digest in downloaded.items() if len(digest) == 64}
        return {}

    def entries(self, known: Mapping[str, Entry]) -> list[Entry]:
        roots = filter(None, (self.root, shipped.find("models")))
        names = sorted({folder.name.replace("--", "/", 1) for root in roots for folder in root.glob("[!.]*/")})
        renamed = {
            entry.repository: entry
            for entry in known.values()
            if entry.repository in names and entry.name not in names and self._pulled_by_repository(entry)
        }
        return [known.get(name) or renamed.get(name) or unlisted(name) for name in names]

    def damage(self, entry: Entry) -> str:
        """Return what is wrong with a stored chat model or drafter, or "" if nothing is."""
        try:
            if entry.kind != "embedder" and self.has(entry):
                read_weights(self.weights(entry))
        except Problem as problem:
            return problem.cause
        except FileNotFoundError as error:
            return f"{error.filename} is missing."
        return ""

    def remove(self, entry: Entry) -> None:
        folder = self.folder(entry)
        if folder.parent == self.root:
            shutil.rmtree(folder)
            return
        if not os.access(folder.parent, os.W_OK):
            raise Problem(
                f"{entry.name} is in the store that all users share, {folder.parent}.",
                "Ask whoever installed inhouse to remove or replace it.",
            )
        for release in shipped.RELEASE.parent.iterdir():  # The previous release holds the same files, by hard links.
            shutil.rmtree(release / "models" / folder.name, ignore_errors=True)

    def adopt(self, entry: Entry, source: Path, convert: Convert, progress: Progress) -> None:
        """Convert a folder of safetensors from where it lies, unless that has been done."""
        with making(self.folder(entry), progress) as draft:
            if draft:
                size = sum(file.stat().st_size for file in source.glob("*.safetensors"))
                require_space(self.root, int(size * 1.6), entry.name)
                convert(source, draft / WEIGHTS, entry.quantisation)
                _write_manifest(draft, entry, source=str(source), downloaded={}, quantisation=entry.quantisation)

    def pull(self, entry: Entry, convert: Convert, progress: Progress) -> None:
        """Download `entry` unless it is here. After a failure, what has arrived is kept for the next try."""
        from inhouse.models.fetching import hub

        folder = self.folder(entry)
        with making(folder, progress) as draft:
            if draft is None:
                return
            files = hub.remote_files(entry, progress)
            converts = entry.form == "gguf" and any(file.name.endswith(".safetensors") for file in files)
            parts = folder.with_name(f".{folder.name}.parts")
            size = sum(file.size for file in files)
            arrived = sum(part.stat().st_size for part in parts.glob("*"))
            # Conversion holds the download, a full-precision GGUF and the quantised one at once.
            require_space(self.root, int(size * (2.6 if converts else 1)) - arrived, entry.name)
            parts.mkdir(exist_ok=True)
            source = draft / "source" if converts else draft
            source.mkdir(exist_ok=True)
            for file in files:
                part = hub.download(entry, file, parts, progress)
                link = source / stored_name(file.name)
                if converts:
                    link.symlink_to(part)
                else:
                    link.hardlink_to(part)
            if converts:
                convert(source, draft / WEIGHTS, entry.quantisation)
                shutil.rmtree(source)
            downloaded = {file.name: file.digest for file in files}
            _write_manifest(draft, entry, downloaded=downloaded, quantisation=entry.quantisation if converts else None)
            shutil.rmtree(parts)
        if entry.form == "gguf" and not converts:
            self.pull_projector(entry, progress, files[0].name)

    def pull_projector(self, entry: Entry, progress: Progress, weights: str = "") -> None:
        """Add its projector to a stored model, if it has one. The model works without, so a failure is only told.

        `weights` is the model's file in the repository.
        """
        from inhouse.models.fetching import hub

        folder = self.folder(entry)
        parts = self.root / f".{folder.name}.projector.parts"
        try:
            if folder.parent != self.root:
                raise Problem("The model came with a bundle.", "Install a newer one.")
            if not (file := hub.projector_file(entry, weights, progress)):
                return
            with FileLock(parts.with_suffix(".lock")):
                manifest = json.loads((folder / "manifest.json").read_bytes())
                parts.mkdir(exist_ok=True)
                require_space(self.root, file.size, f"{entry.name}'s projector")
                hub.download(entry, file, parts, progress).replace(folder / PROJECTOR)
                manifest.setdefault("downloaded", {})[file.name] = file.digest
                (parts / "manifest.json").write_text(json.dumps(manifest, indent=2))
                (parts / "manifest.json").replace(folder / "manifest.json")
                shutil.rmtree(parts)
        except (Problem, OSError, ValueError) as error:
            progress.note(f"{entry.name} will see no images, since its projector was not downloaded. {error}")


def read_weights(path: Path) -> Contents:
    return read_folder(path) if path.is_dir() else read_contents(path)


def stored_name(name: str) -> str:
    """Return the name that a repository's file gets in the store."""
    if is_projector(name):
        return PROJECTOR
    if part := PART.search(name):
        return f"model{part[0]}"
    return WEIGHTS if name.endswith(".gguf") else Path(name).name


def _folder_name(name: str) -> str:
    return name.replace("/", "--")


def _write_manifest(folder: Path, entry: Entry, **origin: object) -> None:
    manifest = {"format": FORMAT, "name": entry.name, "repository": entry.repository, "revision": entry.revision}
    (folder / "manifest.json").write_text(json.dumps(manifest | origin, indent=2))
