"""Choosing among the library's models for one host."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import Host, in_units
from inhouse.models.catalog import Entry
from inhouse.models.geometry import Geometry
from inhouse.runtime.library import Library
from inhouse.runtime.settings import Settings
from inhouse.serving import picks
from inhouse.serving.picks import Candidate, Fit
from inhouse.serving.plan import Plan
from inhouse.serving.planner import plan, smallest, step_down


@dataclass(frozen=True)
class Chooser:
    library: Library
    host: Host
    settings: Settings

    def choose(self, name: str | None, *, stored_first: bool = True) -> Entry:
        """What `name` means. Without one: the best stored model that fits, or else the best for this host."""
        if name is None:
            return self._default()
        entry = self.library.find(name)
        if entry.kind != "chat":
            raise UsageProblem(f"{entry.name} is an embedder, which cannot chat.", "inhouse doctor names a chat model.")
        return self.form_of(entry, name, stored_first=stored_first)

    def form_of(self, entry: Entry, name: str, *, stored_first: bool = False) -> Entry:
        """The quantisation that suits the host, unless `name` gave one."""
        forms = [each for each in self.library.offered() if each.entry.model == entry.model]
        if ":" in name or entry.path or len(forms) < 2:
            return entry
        stored = [each for each in forms if stored_first and self.library.store.has(each.entry)]
        fit = picks.best_form(self.host, stored or forms, self.settings.context)
        return (fit or min(stored or forms, key=lambda each: each.geometry.size)).entry

    def pick(self, without: Collection[str] = ()) -> Fit | None:
        """The best model for the host, stored or not."""
        offered = [each for each in self.library.offered() if each.entry.model not in without]
        return picks.best(self.host, offered, self.settings.context)

    def require_pick(self) -> Fit:
        if fit := self.pick():
            return fit
        least = min(self.library.offered(), key=lambda each: each.geometry.size)
        need = smallest(self.host, least.geometry, self.settings.context).ram
        raise Problem(
            f"No catalog model fits in the {in_units(need.free)} of RAM that is free. "
            f"The smallest, {least.entry.name}, needs {in_units(need.used + need.margin)}.",
            "Lower --context." if self.settings.context else "Free some memory, or use a server with --endpoint.",
        )

    def require_room(self, entry: Entry) -> None:
        if geometry := self.library.geometry(entry):
            self.fit(entry, geometry)
        else:
            self.library.progress.note(f"Whether {entry.name} fits cannot be told before it is downloaded.")

    def launch(self, entry: Entry, slots: int, steps_down: int = 0) -> Plan:
        geometry = self.library.contents(entry).geometry
        found = self.fit(entry, geometry, slots)
        for _ in range(steps_down):
            if not (lower := step_down(self.host, geometry, found, self.settings.context)):
                raise Problem(
                    f"{entry.name} ran out of memory while loading, and there is no smaller way to launch it.",
                    f"Free some memory, {'lower --context, ' * bool(self.settings.context)}or choose a smaller model.",
                )
            found = lower
        return found

    def fit(self, entry: Entry, geometry: Geometry, slots: int = 1) -> Plan:
        context = self.settings.context
        found = plan(self.host, geometry, context, slots)
        if not found and self.settings.overcommit:
            found = plan(replace(self.host, ram_free=2**62), geometry, context)
            found = found and replace(found, ram=replace(found.ram, free=self.host.ram_free))
        if not found:
            raise picks.refusal(self.host, Candidate(entry, geometry), context, self.library.offered())
        return found

    def _default(self) -> Entry:
        at_hand, note = self.library.at_hand(), self.library.progress.note
        stored = picks.best(self.host, at_hand, self.settings.context)
        chosen, best = (stored or self.require_pick()).entry, self.pick()
        better = best.entry if best and best.entry.model != chosen.model else None
        advice = f" For one that suits this host better, run: inhouse pull {better.name}" if better else ""
        if at_hand and not stored:
            note(f"No stored model fits in the memory that is free. For why, run: inhouse plan {at_hand[0].entry.name}")
        if chosen.demo:
            note(f"Using {chosen.name}, which is only fit for a demonstration.{advice}")
        elif better:
            note(f"Using {chosen.name}, which is stored.{advice}")
        return chosen
