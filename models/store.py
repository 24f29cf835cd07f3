"""The models on this machine: one folder each, which exists only once it is complete."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.models.catalog import Entry, catalog
from inhouse.models.gguf_file import read_model
from inhouse.models.jobs import making, require_space
from inhouse.models.progress import Progress

FORMAT = 1
WEIGHTS = "model.gguf"
Convert = Callable[[Path, Path, str], None]
"""Makes, from a folder of safetensors, a GGUF file with a given quantisation."""


@dataclass(frozen=True)
class Store:
    root: Path

    def folder(self, entry: Entry) -> Path:
        return self.root / entry.name.replace("/", "--")

    def has(self, entry: Entry) -> bool:
        return self.folder(entry).exists()

    def entries(self) -> list[Entry]:
        names = sorted(folder.name.replace("--", "/", 1) for folder in self.root.glob("[!.]*/"))
        return [catalog().get(name) or Entry(name=name, repository=name) for name in names]

    def damage(self, entry: Entry) -> str:
        """What is wrong with a stored chat model, if anything."""
        try:
            if entry.kind == "chat" and self.has(entry):
                read_model(self.folder(entry) / WEIGHTS)
        except Problem as problem:
            return problem.cause
        except FileNotFoundError as error:
            return f"{error.filename} is missing."
        return ""

    def remove(self, entry: Entry) -> None:
        shutil.rmtree(self.folder(entry))

    def pull(self, entry: Entry, convert: Convert, progress: Progress) -> None:
        """Download `entry` unless it is here. After a failure, what has arrived is kept for the next try."""
        from inhouse.models import hub

        folder = self.folder(entry)
        with making(folder, progress) as draft:
            if draft is None:
                return
            files = hub.remote_files(entry)
            converts = any(file.name.endswith(".safetensors") for file in files)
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
                link = source / (WEIGHTS if file.name.endswith(".gguf") else Path(file.name).name)
                if converts:
                    link.symlink_to(part)
                else:
                    link.hardlink_to(part)
            if converts:
                convert(source, draft / WEIGHTS, entry.quantisation)
                shutil.rmtree(source)
            manifest = {
                "format": FORMAT,
                "name": entry.name,
                "repository": entry.repository,
                "revision": entry.revision,
                "downloaded": {file.name: file.digest for file in files},
                "quantisation": entry.quantisation if converts else None,
            }
            (draft / "manifest.json").write_text(json.dumps(manifest, indent=2))
            shutil.rmtree(parts)
