"""Getting what a run needs: the engine, a model and the embedder. Nothing else in inhouse downloads."""

import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import typer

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

if TYPE_CHECKING:
    from inhouse.serving.embedder import Embedder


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

    def announce(self, choice: Entry | Path, *, ask: bool) -> bool:
        """Say what a first run has to fetch, and whether this is one. A missing embedder alone makes no first run."""
        missing = [] if self.llama.find(SERVER) else ["llama.cpp's source (to build it for this host)"]
        if isinstance(choice, Entry) and not self.store.has(choice):
            missing.append(f"{choice.name} ({in_units(choice.size)} once stored)" if choice.size else choice.name)
        if missing and self.settings.memory and not self.store.has(self.embedder):
            missing.append(f"the embedder for memory ({in_units(self.embedder.size)})")
        if missing:
            self.progress.note(f"This first run downloads {', '.join(missing)}. Later runs need no network.")
            if ask and sys.stdin.isatty():
                typer.confirm("Go ahead?", default=True, abort=True, err=True)
        return bool(missing)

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

    def load_embedder(self, *, may_fetch: bool) -> "Embedder":
        entry = self.embedder
        if not (may_fetch or self.store.has(entry)):
            raise Problem("Its embedder is not downloaded.", f"Run: inhouse pull {entry.name}")
        folder = self.fetch(entry)
        from inhouse.serving.embedder import Embedder

        try:
            return Embedder(folder)
        except Exception as error:  # Neither ONNX Runtime nor tokenizers has a base class for its errors.
            raise Problem(
                f"Its embedder cannot be loaded: {str(error)[:200]}",
                f"Delete {folder}, then run: inhouse pull {entry.name}",
            ) from error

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
