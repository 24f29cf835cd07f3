"""Choosing among the library's models for one host."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import Host
from inhouse.models.catalog import Entry
from inhouse.models.metadata.geometry import Geometry
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.provisioning import approval, tunings
from inhouse.runtime.provisioning.library import Library
from inhouse.serving.planning import picks
from inhouse.serving.planning.kinds import FORMS, LLAMA_SERVER, EngineName, engine_for
from inhouse.serving.planning.picks import Candidate, Fit
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.planner import step_down
from inhouse.serving.planning.sight import with_sight
from inhouse.serving.planning.tuning import Tuning, tuned


@dataclass(frozen=True)
class Chooser:
    library: Library
    host: Host
    settings: Settings
    reached: Callable[[EngineName], Host] | None = None
    """This returns the host as each engine can use it, where that may differ from `host`."""
    trial: Tuning | None = None
    slots: int = 1

    def engine_of(self, entry: Entry) -> EngineName:
        return self.settings.engine or engine_for(entry.form, self.host)

    def offered(self) -> list[Candidate]:
        return self._approved(self.library.offered(self.host, self.settings.engine))

    def stored_candidates(self) -> list[Candidate]:
        return self._approved(self.library.stored_candidates(self.host, self.settings.engine))

    def _approved(self, models: list[Candidate]) -> list[Candidate]:
        return [each for each in models if approval.is_approved(each.entry, self.settings.approved_models)]

    def choose(self, name: str | None, *, stored_first: bool = True) -> Entry:
        """Return the model that `name` means.

        Without a name, it is the best stored model that fits, or else the best for this host.
        """
        if name is None:
            return self._default()
        entry = self.library.find(name)
        if entry.kind != "chat":
            kind = "an embedder" if entry.kind == "embedder" else "a drafter"
            raise UsageProblem(f"{entry.name} is {kind}, which cannot chat.", "inhouse doctor names a chat model.")
        return self.form_of(entry, name, stored_first=stored_first)

    def form_of(self, entry: Entry, name: str, *, stored_first: bool = False) -> Entry:
        """Return the form and quantisation that suit the engine and the host, unless `name` gave them."""
        engine = self.settings.engine
        forms = [each for each in self.offered() if each.entry.model == entry.model]
        is_exact = ":" in name or entry.path or (entry.form != "gguf" and name.lower() == entry.repository.lower())
        if is_exact or not forms:
            if engine and "safetensors" in FORMS[engine] and entry.form == "gguf":
                entry = self.library.unconverted(entry, name)
            if engine and entry.form not in FORMS[engine]:
                others = ", ".join(each.entry.name for each in forms)
                raise UsageProblem(
                    f"{engine} cannot load {entry.name}, which is in the {entry.form} form.",
                    f"Leave out --engine, or name {others or 'a model that this lists: inhouse models'}",
                )
            approval.require_local(entry, self.settings.approved_models)
            return entry
        stored = [each for each in forms if stored_first and self.library.store.has(each.entry)]
        fit = picks.best_form(self.host, stored or forms, self.settings.context, self.slots)
        return (fit or min(stored or forms, key=lambda each: each.geometry.size)).entry

    def pick(self, without: Collection[str] = ()) -> Fit | None:
        """Return the best model for the host, stored or not."""
        offered = [each for each in self.offered() if each.entry.model not in without]
        return picks.best(self.host, offered, self.settings.context, self.slots)

    def require_pick(self) -> Fit:
        if fit := self.pick():
            return fit
        if not self.offered():
            raise approval.refusal("No approved model is in the catalog, so name one.", self.settings.approved_models)
        least = min(self.offered(), key=lambda each: each.geometry.size)
        raise picks.refusal(self.host, least, self.settings.context, self.offered())

    def require_room(self, entry: Entry) -> Plan | None:
        if geometry := self.library.geometry(entry):
            return self.fit(entry, geometry)
        self.library.progress.note(f"Whether {entry.name} fits cannot be told before it is downloaded.")
        return None

    def geometry_for_launch(self, entry: Entry) -> Geometry:
        return self._as_tuned(entry, self.library.contents(entry).geometry)

    def launch(self, entry: Entry, slots: int, steps_down: int = 0) -> Plan:
        geometry = self.geometry_for_launch(entry)
        found = self.fit(entry, geometry, slots)
        trained = geometry.shape.context
        if not steps_down and (self.settings.context or 0) > trained > 0:
            self.library.progress.note(f"{entry.name} was trained on {trained:,} tokens, so no request gets more.")
        for _ in range(steps_down):
            lower = step_down(self.host_for(entry), geometry, found, self.settings.context)
            if not lower:
                lower_context = "lower --context, " if self.settings.context else ""
                raise Problem(
                    f"{entry.name} ran out of memory while loading, and there is no smaller way to launch it.",
                    f"Free some memory, {lower_context}or choose a smaller model.",
                )
            found = lower
        if steps_down:
            found = replace(found, threads=self.tuning(entry).threads or found.threads)
            if found.cards and self.settings.sight:  # It was a card that ran out, so the RAM may still have room.
                return with_sight(self.host_for(entry), geometry, found, may_use_card=False)
            return found
        return self.tuned(entry, geometry, found)

    def tuning(self, entry: Entry) -> Tuning:
        if self.trial:
            return self.trial
        kept = tunings.kept(tunings.file_for(self.library.paths, self.host, entry.name))
        return tunings.overridden(kept if self.engine_of(entry) == LLAMA_SERVER else Tuning(), self.settings)

    def tuned(self, entry: Entry, geometry: Geometry, plan: Plan) -> Plan:
        host = self.host_for(entry)
        geometry = self._as_tuned(entry, geometry)
        plan = tuned(host, geometry, plan, self.tuning(entry))
        return with_sight(host, geometry, plan) if self.settings.sight else plan

    def host_for(self, entry: Entry) -> Host:
        return self.reached(self.engine_of(entry)) if self.reached else self.host

    def fit(self, entry: Entry, geometry: Geometry, slots: int = 1) -> Plan:
        context = self.settings.context
        host = self.host_for(entry)
        model = Candidate(entry, self._as_tuned(entry, geometry), engine=self.engine_of(entry))
        found = model.planned(host, context, slots)
        if not found and self.settings.overcommit:
            found = model.planned(replace(host, ram_free=2**62), context)
            if found:
                found = replace(found, ram=replace(found.ram, free=host.ram_free))
        if not found:
            raise picks.refusal(host, model, context, self.offered())
        return found

    def _as_tuned(self, entry: Entry, geometry: Geometry) -> Geometry:
        """Return the geometry with only the means of drafting that the tuning allows, since they can cost context."""
        tuning = self.tuning(entry)
        if tuning.drafter and (drafter := self.library.drafter_of(entry)):
            geometry = replace(geometry, drafter=self.library.contents(drafter).geometry)
        return replace(geometry, head=0) if tuning.draft_head is False else geometry

    def _default(self) -> Entry:
        in_store = self.stored_candidates()
        note = self.library.progress.note
        stored = picks.best(self.host, in_store, self.settings.context, self.slots)
        chosen = (stored or self.require_pick()).entry
        best = self.pick()
        better = best.entry if best and best.entry.model != chosen.model else None
        advice = f" For one that suits this host better, run: inhouse pull {better.name}" if better else ""
        if in_store and not stored:
            note(
                f"No stored model fits in the memory that is free. For why, run: inhouse plan {in_store[0].entry.name}"
            )
        if chosen.demo:
            note(f"Using {chosen.name}, which is only fit for a demonstration.{advice}")
        elif better:
            note(f"Using {chosen.name}, which is stored.{advice}")
        return chosen
