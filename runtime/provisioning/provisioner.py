"""Getting what a run needs: the engine, a model and the embedder. Nothing else in inhouse downloads."""

import os
import shlex
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import Host
from inhouse.hardware.units import in_units
from inhouse.models import offline
from inhouse.models.catalog import EMBEDDER, Entry, Unavailable, lookup
from inhouse.models.fetching.convert import convert
from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.models.progress import Progress
from inhouse.models.store import Store, read_weights
from inhouse.runtime.config.paths import Paths, absolute
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon.embedding import Unloadable, load_embedder
from inhouse.runtime.provisioning import first_run
from inhouse.runtime.provisioning.chooser import Chooser
from inhouse.runtime.provisioning.cluster import Cluster, headed
from inhouse.runtime.provisioning.library import Library
from inhouse.serving.engines.environments import Environment
from inhouse.serving.engines.llama.build import QUANTIZE, SERVER, LlamaCpp
from inhouse.serving.engines.llama.devices import reachable
from inhouse.serving.planning.kinds import LLAMA_SERVER, EngineName
from inhouse.serving.planning.tuning import Tuning

if TYPE_CHECKING:
    from inhouse.serving.embedder import Embedder


@dataclass(frozen=True)
class Provisioner:
    paths: Paths
    settings: Settings
    host: Host
    progress: Progress
    tuning: Tuning | None = None
    """A tuning to try in place of the stored one."""
    may_download: bool = True
    """Whether the user is there to see a download. If not, `announce` refuses a run that would need one."""
    slots: int = 1
    """How many requests at once a model and its engine are chosen for."""
    _reached: dict[EngineName, Host] = field(default_factory=dict, init=False)

    @cached_property
    def library(self) -> Library:
        return Library(self.paths, self.progress)

    @property
    def store(self) -> Store:
        return self.library.store

    @cached_property
    def llama(self) -> LlamaCpp:
        own = self.settings.llama_server
        return LlamaCpp(self.paths.cache, self.host, Path(os.path.expanduser(own)) if own else None)

    def environment(self, engine: EngineName) -> Environment:
        return Environment(engine, self.paths.cache, self.host)

    @property
    def speeds(self) -> Path:
        return self.paths.cache / "speeds"

    @cached_property
    def cluster(self) -> Cluster | None:
        """Return the cluster that this host heads, if its model is the one that is asked for."""
        found = headed(self.paths)
        if found and found.model == self.settings.model and self.settings.engine in (None, "vllm"):
            return found
        return None

    def installed(self, engine: EngineName) -> Path | None:
        return self.llama.find(SERVER) if engine == LLAMA_SERVER else self.environment(engine).find()

    def require_installable(self, engine: EngineName) -> None:
        if engine != LLAMA_SERVER:
            self.environment(engine).require_installable()
        elif not self.host.gpus:  # A card has further ways, which need no compiler.
            self.llama.require_compiler(self.llama.first_way)

    def program(self, engine: EngineName) -> Path:
        """Return llama-server, or the Python of another engine's environment, installing it if need be."""
        if found := self.installed(engine):
            return found
        self._reached.pop(engine, None)
        return self.engine() if engine == LLAMA_SERVER else self.environment(engine).get(self.progress)

    def reachable(self, engine: EngineName) -> tuple[Host, str]:
        return reachable(self.llama) if engine == LLAMA_SERVER else self.environment(engine).reachable()

    def reached(self, engine: EngineName) -> Host:
        """Return the host as the engine can use it. Warn once if the engine cannot use its cards."""
        if engine not in self._reached:
            host, unseen = self.reachable(engine)
            if unseen:
                self.progress.note(unseen)
            self._reached[engine] = replace(host, nodes=self.cluster.nodes) if self.cluster else host
        return self._reached[engine]

    @property
    def chooser(self) -> Chooser:
        settings = self.settings.model_copy(update={"engine": "vllm"}) if self.cluster else self.settings
        host = self.reached(settings.engine or LLAMA_SERVER)
        return Chooser(self.library, host, settings, self.reached, self.tuning, self.slots)

    def choose(self, name: str | None) -> Entry:
        return self.chooser.choose(name)

    def announce(self, choice: Entry, *, ask: bool) -> bool:
        """Say what a first run has to fetch, and whether this is one. A missing embedder alone makes no first run.

        A model that cannot fit is refused first.
        """
        if not (self.library.file(choice) or choice.path):
            offline.before_download(choice.name)
        engine = self.chooser.engine_of(choice)
        missing = []
        if not self.may_download:
            self.require_stored(choice)
        if not self.installed(engine):
            if engine != LLAMA_SERVER:
                self.require_installable(engine)
            missing.append(f"llama-server ({self.llama.intent})" if engine == LLAMA_SERVER else f"{engine}'s packages")
        plan = self.chooser.require_room(choice)
        if not self.library.file(choice):
            missing.append(f"what it takes to convert {choice.path}" if choice.path else _sized(choice))
        if missing and self.settings.memory and not (self.settings.embedder or self.store.has(self.embedder)):
            missing.append(f"the embedder for memory ({in_units(self.embedder.size)})")
        if missing and not offline.imposed():
            is_ours = not (self.settings.model or self.library.file(choice))
            host = self.chooser.host_for(choice)
            self.progress.note(first_run.proposal(host, choice, plan, missing, is_ours=is_ours))
            if ask and os.isatty(0) and not typer.confirm("Go ahead?", default=True, err=True):
                self.progress.note(first_run.DECLINED)
                raise typer.Exit(1)
        return bool(missing)

    def require_stored(self, choice: Entry) -> None:
        """Raise a Problem if the model or its engine would have to be downloaded."""
        engine = self.chooser.engine_of(choice)
        name = str(choice.path or choice.name)
        remedy = f"In a terminal, run: inhouse pull {shlex.quote(name)}"
        if not self.library.file(choice):
            raise Problem(f"The model {_sized(choice)} is not here yet, and nothing is downloaded unasked.", remedy)
        if not self.installed(engine):
            raise Problem(
                f"The engine {engine} is not here yet, and nothing is downloaded unasked.",
                f"{remedy} --engine {engine}",
            )

    def obtain(self, choice: Entry) -> Entry:
        """Fetch `choice` and its engine. If the user did not name it and the hub refuses it, the next best is taken."""
        refused: set[str] = set()
        while True:
            choice = self.proven(choice)
            try:
                self.model(choice)
                return choice
            except Unavailable as problem:
                if self._may_change_engine(choice):
                    choice = self._chosen_for(LLAMA_SERVER, choice.model)
                    self.progress.note(f"{problem.cause} Taking {_sized(choice)} on {LLAMA_SERVER} instead.")
                    continue
                refused.add(choice.model)
                following = None if self.settings.model else self.chooser.pick(without=refused)
                if not following:
                    raise
                choice = following.entry
                weak = ", which is only fit for a demonstration" if choice.demo else ""
                self.progress.note(f"{problem.cause} Going down the list to {_sized(choice)}{weak}.")

    def proven(self, choice: Entry) -> Entry:
        """Install its engine and ask that for its devices, before any weights are fetched.

        What was chosen for a card that the engine turns out not to see is chosen again.
        """
        if not (self.library.file(choice) or choice.path):
            offline.before_download(choice.name)
        engine = self.chooser.engine_of(choice)
        hoped_for_gpu = bool(self.chooser.host.gpus)
        try:
            self.environment(engine).require_compiler()
            self.program(engine)
            falls_short = hoped_for_gpu and not self.reached(engine).gpus
        except Problem as problem:
            if not self._may_change_engine(choice):
                raise
            self.progress.note(problem.cause)
            falls_short = True
        if falls_short and (self._may_change_engine(choice) or not (self.settings.model or self.library.file(choice))):
            instead = self.settings.engine or LLAMA_SERVER
            if (other := self._chosen_for(instead, self.settings.model)) != choice:
                self.progress.note(f"Taking {_sized(other)} on {instead} instead.")
                return self.proven(other)
        geometry = None if self.library.file(choice) else self.library.geometry(choice)
        if geometry:
            self.chooser.fit(choice, geometry)
        return choice

    def _may_change_engine(self, choice: Entry) -> bool:
        """Say whether inhouse chose the engine, and not the user, and its weights have yet to be fetched."""
        is_ours = not self.settings.engine and (self.settings.model or choice.model).lower() == choice.model
        return (
            is_ours and choice.form in ("vllm", "mlx") and choice.name != choice.model and not self.library.file(choice)
        )

    def _chosen_for(self, engine: EngineName, name: str | None) -> Entry:
        settings = self.settings.model_copy(update={"engine": engine})
        return Chooser(self.library, self.reached(engine), settings).choose(name)

    def model(self, choice: Entry) -> ModelFile:
        if not self.library.file(choice):
            self.fetch(choice)
            try:
                read_weights(self.store.weights(choice))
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

    @cached_property
    def served_embedder(self) -> Entry:
        """Return the embedder that a server offers. The user's own has its folder's name, since its vectors differ."""
        if not self.settings.embedder:
            return self.embedder
        folder = absolute(self.settings.embedder)
        size = sum(file.stat().st_size for file in folder.glob("*.onnx") if file.exists())
        return Entry(name=folder.name, path=folder, kind="embedder", size=size)

    def load_embedder(self, *, may_fetch: bool) -> "Embedder":
        entry = self.served_embedder
        if not (entry.path or may_fetch or self.store.has(entry)):
            raise Problem("Its embedder is not downloaded.", f"Run: inhouse pull {entry.name}")
        folder = entry.path or self.fetch(entry)
        try:
            return load_embedder(folder)
        except Unloadable as error:
            raise error.explained(folder, is_own=bool(entry.path)) from error

    def fetch(self, entry: Entry) -> Path:
        if entry.path:
            self.store.adopt(entry, entry.path, self._convert, self.progress)
        else:
            self.store.pull(entry, self._convert, self.progress)
        return self.store.folder(entry)

    def _convert(self, source: Path, target: Path, quantisation: str) -> None:
        quantizer = self.llama.get(QUANTIZE, self.progress)
        tree = self.llama.source(self.progress)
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
    if not entry.size:
        return entry.name
    if entry.form == "gguf" and not entry.files:  # It may have to be converted.
        return f"{entry.name} ({in_units(entry.size)} once stored)"
    projector = f", and {in_units(entry.projector.size)} to see images" if entry.projector else ""
    return f"{entry.name} ({in_units(entry.size)}{projector})"
