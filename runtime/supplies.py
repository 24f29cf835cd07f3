"""Getting what a run needs: the engine, a model and the embedder. Nothing else in inhouse downloads."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import Host, in_units
from inhouse.models.catalog import EMBEDDER, Entry, best_for, catalog, chat_models, lookup
from inhouse.models.convert import convert
from inhouse.models.gguf_file import ModelFile, read_model
from inhouse.models.progress import Progress
from inhouse.models.store import WEIGHTS, Store
from inhouse.runtime.paths import Paths
from inhouse.runtime.settings import Settings
from inhouse.serving.llama.build import QUANTIZE, SERVER, LlamaCpp


@dataclass(frozen=True)
class Supplies:
    paths: Paths
    settings: Settings
    host: Host
    progress: Progress

    @cached_property
    def store(self) -> Store:
        return Store(self.paths.models)

    @cached_property
    def llama(self) -> LlamaCpp:
        own = self.settings.llama_server
        return LlamaCpp(self.paths.cache, self.host, own and Path(os.path.expanduser(own)))

    def choose(self, name: str | None) -> Entry | Path:
        """What `name` means. Without one: the best stored model that fits, or else the best for this host."""
        if name is None:
            return self._default()
        path = Path(os.path.expanduser(name))
        if name.lower() not in catalog() and (
            path.is_file() or name.lower().endswith(".gguf") or name.startswith(("/", ".", "~"))
        ):
            if not path.is_file():
                raise UsageProblem(f"There is no file at {path}.", "Give the path of a GGUF file, or a model's name.")
            return path.absolute()
        return lookup(name)

    def lacking(self, choice: Entry | Path) -> list[str]:
        """What a first run has to fetch, in words. A missing embedder alone makes no first run."""
        missing = [] if self.llama.find(SERVER) else ["llama.cpp's source (to build it for this host)"]
        if isinstance(choice, Entry) and not self.store.has(choice):
            missing.append(f"{choice.name} ({in_units(choice.size)} once stored)" if choice.size else choice.name)
        if missing and self.settings.memory and not self.store.has(self.embedder):
            missing.append(f"the embedder for memory ({in_units(self.embedder.size)})")
        return missing

    def model(self, choice: Entry | Path) -> ModelFile:
        if isinstance(choice, Path):
            return read_model(choice)
        was_stored, file = self.store.has(choice), self.fetch(choice) / WEIGHTS
        try:
            return read_model(file)
        except Problem as problem:
            if was_stored:
                raise Problem(problem.cause, f"To replace it, run: inhouse pull {choice.name}") from problem
            self.store.remove(choice)
            raise Problem(problem.cause, f"{choice.repository} holds it so. Choose another model.") from problem

    def engine(self) -> Path:
        return self.llama.get(SERVER, self.progress)

    @property
    def embedder(self) -> Entry:
        return lookup(EMBEDDER)

    def fetch(self, entry: Entry) -> Path:
        self.store.pull(entry, self._convert, self.progress)
        return self.store.folder(entry)

    def _convert(self, source: Path, target: Path, quantisation: str) -> None:
        quantizer, tree = self.llama.get(QUANTIZE, self.progress), self.llama.source(self.progress)
        convert(
            source,
            target,
            quantisation,
            llama_tree=tree,
            quantizer=quantizer,
            cache=self.paths.cache,
            progress=self.progress,
        )

    def _default(self) -> Entry:
        best = best_for(self.host, chat_models())
        chosen = best_for(self.host, filter(self.store.has, chat_models())) or best
        if best is None or chosen is None:
            raise Problem(f"No catalog model fits in {in_units(self.host.ram)} of RAM.", "Name one with --model.")
        if chosen != best:
            self.progress.note(f"Using {chosen.name}, which is stored. For a better one, run: inhouse pull {best.name}")
        return chosen
