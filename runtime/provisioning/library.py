"""Every model that the user can name: the catalog's, the store's, and those that lie elsewhere on this machine."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import Host
from inhouse.models import elsewhere, offline
from inhouse.models.catalog import SAFETENSORS, Entry, lookup, unlisted, with_own
from inhouse.models.metadata.geometry import Geometry
from inhouse.models.metadata.gguf_file import Contents
from inhouse.models.progress import Progress
from inhouse.models.store import Store, read_weights
from inhouse.runtime.config.paths import Paths
from inhouse.serving.planning.kinds import FORMS, LLAMA_SERVER, EngineName
from inhouse.serving.planning.picks import Candidate, candidates


@dataclass(frozen=True)
class Library:
    paths: Paths
    progress: Progress
    _read: dict[Path, Contents] = field(default_factory=dict)
    _asked: dict[str, Geometry | None] = field(default_factory=dict)

    @cached_property
    def store(self) -> Store:
        return Store(self.paths.models)

    @cached_property
    def catalog(self) -> Mapping[str, Entry]:
        return with_own(self.paths.own_models)

    @cached_property
    def others(self) -> Mapping[str, Entry]:
        return elsewhere.pulled_by_others(os.environ)

    def stored(self) -> list[Entry]:
        return self.store.entries(self.catalog)

    def find(self, name: str) -> Entry:
        path = Path(os.path.expanduser(name))
        key = name.lower()
        if key in self.catalog:
            return elsewhere.located(self.catalog[key])
        if key.startswith(elsewhere.PREFIXES):
            if entry := self.others.get(key.removesuffix(":latest")):
                return entry
            raise UsageProblem(
                f"There is no model named {name!r}.", "To see those that were found, run: inhouse models"
            )
        is_model = name and os.path.exists(path) and (path.is_file() or _holds_weights(path))
        if is_model or key.endswith(".gguf") or name.startswith(("/", ".", "~")):
            if os.path.exists(path):  # A file is not resolved, since a linked part must keep its siblings' names.
                path = path.resolve() if path.is_dir() else path.absolute()
            return elsewhere.located(Entry(name=path.name, path=path))
        return next((entry for entry in self.stored() if entry.name == name), None) or lookup(name, self.catalog)

    def unconverted(self, entry: Entry, name: str) -> Entry:
        """Return the safetensors that `name` leads to, if it is a folder of them or a repository."""
        if entry.path and entry.path.is_dir():
            return entry.model_copy(update={"name": entry.path.name, "form": "safetensors"})
        if entry.repository and ":" not in name and not entry.files and not entry.shape:
            found = unlisted(f"{entry.repository}:{SAFETENSORS}")
            return found.model_copy(update={"revision": entry.revision, "sampling": entry.sampling, "aids": entry.aids})
        return entry

    def file(self, entry: Entry) -> Path | None:
        """Return the entry's GGUF or its folder of safetensors, if that is on this machine."""
        return self.store.weights(entry) if self.store.has(entry) else entry.in_place

    def contents(self, entry: Entry) -> Contents:
        file = self.file(entry)
        assert file
        if file not in self._read:
            try:
                self._read[file] = read_weights(file)
            except Problem as problem:
                if entry.in_place:
                    raise
                raise Problem(problem.cause, f"To replace it, run: inhouse pull {entry.name}") from problem
        found = self._read[file]
        if found.ollama_trait:
            raise Problem(
                f"{entry.name} was exported by Ollama for its own engine, and llama.cpp cannot load it: "
                f"{found.ollama_trait}.",
                self.instead_of(found.geometry),
            )
        return found

    def drafter_of(self, entry: Entry) -> Entry | None:
        """Return the model's separate drafter, if it has one and that is on this machine."""
        drafter = self.find(entry.drafter) if entry.drafter else None
        return drafter if drafter and self.file(drafter) else None

    def instead_of(self, geometry: Geometry) -> str:
        """Return the remedy for a file that the engine cannot load."""
        sizes = (geometry.shape.layers, geometry.shape.width, geometry.shape.experts)
        shapes = {entry.model: entry.shape for entry in self.catalog.values() if entry.shape}
        if alike := [name for name, shape in shapes.items() if (shape.layers, shape.width, shape.experts) == sizes]:
            return f"The catalog has this architecture and size as {' and '.join(alike)}. Name that with --model."
        return "Name a GGUF of the same model from the hub, or one that this lists: inhouse models"

    def geometry(self, entry: Entry) -> Geometry | None:
        """Return the model's dimensions from the best source, asking the hub last. Return None if none has them."""
        if self.file(entry):
            return self.contents(entry).geometry
        if entry.shape:
            return entry.geometry
        if entry.path:
            return elsewhere.folder_geometry(entry.path, entry.quantisation)
        if entry.name not in self._asked:
            from inhouse.models.fetching import hub

            offline.before_download(entry.name)
            self.progress.note(f"Asking the hub for the dimensions of {entry.name}.")
            self._asked[entry.name] = hub.geometry(entry, self.progress)
        return self._asked[entry.name]

    def offered(self, host: Host, engine: EngineName | None) -> list[Candidate]:
        return candidates(self.catalog.values(), host, engine)

    def stored_candidates(self, host: Host, engine: EngineName | None) -> list[Candidate]:
        """Return the chat models in the store, best first: the catalog's in its order, then the others by size."""
        unranked = []
        named = engine or LLAMA_SERVER
        for entry in (each for each in self.stored() if each.form in FORMS[named]):
            with contextlib.suppress(Problem, OSError):
                if entry.kind == "chat" and not entry.shape:
                    found = self.contents(entry)
                    if found.model.template:
                        unranked.append(Candidate(entry, found.geometry))
        ranked = [each for each in self.offered(host, engine) if self.store.has(each.entry)]
        unranked.sort(key=lambda each: -each.geometry.size)
        demo = max((entry.size for entry in self.catalog.values() if entry.demo and entry.form == "gguf"), default=0)
        # Nothing is known of their skill, but one no larger than the demo's model is no better a default.
        return ranked + [
            Candidate(each.entry.model_copy(update={"demo": each.geometry.size <= demo}), each.geometry, engine=named)
            for each in unranked
        ]


def _holds_weights(folder: Path) -> bool:
    """Say whether the folder holds a model. A project's folder can be named like a hub repository."""
    return any(folder.glob("*.gguf")) or any(folder.glob("*.safetensors"))
