"""Getting what a run needs: the engine, a model and the embedder. Nothing else in inhouse downloads."""

import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import Host, in_units
from inhouse.models.catalog import EMBEDDER, Entry, Unavailable, lookup
from inhouse.models.convert import convert
from inhouse.models.gguf_file import ModelFile, read_model
from inhouse.models.progress import Progress
from inhouse.models.store import Store
from inhouse.runtime.chooser import Chooser
from inhouse.runtime.library import Library
from inhouse.runtime.paths import Paths
from inhouse.runtime.settings import Settings
from inhouse.serving.llama.build import QUANTIZE, SERVER, LlamaCpp
from inhouse.serving.llama.devices import reachable

if TYPE_CHECKING:
    from inhouse.serving.embedder import Embedder


@dataclass(frozen=True)
class Supplies:
    paths: Paths
    settings: Settings
    host: Host
    progress: Progress

    @cached_property
    def library(self) -> Library:
        return Library(self.paths, self.progress)

    @property
    def store(self) -> Store:
        return self.library.store

    @cached_property
    def llama(self) -> LlamaCpp:
        own = self.settings.llama_server
        return LlamaCpp(self.paths.cache, self.host, own and Path(os.path.expanduser(own)))

    @cached_property
    def chooser(self) -> Chooser:
        """For the host as the engine can use it. Says, once, if the engine cannot use its cards."""
        host, unseen = reachable(self.llama)
        if unseen:
            self.progress.note(unseen)
        return Chooser(self.library, host, self.settings)

    def choose(self, name: str | None) -> Entry:
        return self.chooser.choose(name)

    def announce(self, choice: Entry, *, ask: bool) -> bool:
        """Say what a first run has to fetch, and whether this is one. A missing embedder alone makes no first run.

        A model that cannot fit is refused first.
        """
        self.chooser.require_room(choice)
        missing = [] if self.llama.find(SERVER) else ["llama.cpp's source (to build it for this host)"]
        if not self.library.file(choice):
            missing.append(f"what it takes to convert {choice.path}" if choice.path else _sized(choice))
        if missing and self.settings.memory and not self.store.has(self.embedder):
            missing.append(f"the embedder for memory ({in_units(self.embedder.size)})")
        if missing:
            self.progress.note(f"This first run downloads {', '.join(missing)}. Later runs need no network.")
            if ask and sys.stdin.isatty():
                typer.confirm("Go ahead?", default=True, abort=True, err=True)
        return bool(missing)

    def obtain(self, choice: Entry) -> Entry:
        """Fetch `choice`. If the user did not name it and the hub refuses it, the next best takes its place."""
        refused: set[str] = set()
        while True:
            try:
                self.model(choice)
                return choice
            except Unavailable as problem:
                refused.add(choice.model)
                if self.settings.model or not (following := self.chooser.pick(without=refused)):
                    raise
                choice = following.entry
                weak = ", which is only fit for a demonstration" * choice.demo
                self.progress.note(f"{problem.cause} Going down the list to {_sized(choice)}{weak}.")

    def model(self, choice: Entry) -> ModelFile:
        if not self.library.file(choice):
            self.fetch(choice)
            try:
                read_model(self.store.weights(choice))
            except Problem as problem:
                self.store.remove(choice)
                origin = choice.path or choice.repository
                raise Problem(problem.cause, f"{origin} holds it so. Choose another model.") from problem
        return self.library.contents(choice).model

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
        if entry.path:
            self.store.adopt(entry, entry.path, self._convert, self.progress)
        else:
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


def _sized(entry: Entry) -> str:
    return f"{entry.name} ({in_units(entry.size)} once stored)" if entry.size else entry.name
