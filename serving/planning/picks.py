"""Which model, and which quantisation of it, suits a host; and what to say of one that does not."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from inhouse.hardware.errors import Problem
from inhouse.hardware.gpu import Gpu
from inhouse.hardware.host import Host
from inhouse.hardware.units import in_units
from inhouse.models.catalog import Entry, Form
from inhouse.models.metadata.geometry import Geometry
from inhouse.serving.planning.kinds import FORMS, LLAMA_SERVER, EngineName, faster_engine
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.planner import least_context, plan, smallest, usable
from inhouse.serving.planning.priorities import ROOMY

QUICK = 12
"""How many tokens a second count as quick."""
BEARABLE = 7
"""How many tokens a second are still bearable."""
ENOUGH = 49152
"""The context for which a smaller quantisation is taken."""
AS_PRECISE = 0.85
"""The share of a quantisation's size that one in another form must have to count as equally good."""
AS_QUICK = 0.9
"""The share of llama-server's speed that another engine must be expected to reach. The estimates are no closer."""
SHORT_CONTEXTS = (131072, 65536, 32768, 16384, 8192, 4096)


@dataclass(frozen=True)
class Candidate:
    entry: Entry
    geometry: Geometry
    engine: EngineName = field(default=LLAMA_SERVER, kw_only=True)

    def planned(self, host: Host, context: int | None, slots: int = 1) -> Plan | None:
        return plan(host, self.geometry, context, slots, self.engine)


@dataclass(frozen=True)
class Fit(Candidate):
    plan: Plan


def candidates(entries: Iterable[Entry], host: Host | None = None, named: EngineName | None = None) -> list[Candidate]:
    """Return the entries that can be judged without reading a file or asking the hub.

    They are for the `named` engine, or else for llama-server and for the one that is quicker on `host`.
    """
    engines: dict[Form, EngineName]
    if named:
        engines = dict.fromkeys(FORMS[named], named)
    else:
        engines = {"gguf": LLAMA_SERVER}
        faster = faster_engine(host) if host else None
        if faster:
            engines[FORMS[faster][0]] = faster
    return [
        Candidate(entry, geometry, engine=engines[entry.form])
        for entry in entries
        if not entry.path and entry.form in engines and (geometry := entry.geometry)
    ]


def best(host: Host, candidates: Sequence[Candidate], context: int | None = None, slots: int = 1) -> Fit | None:
    """Return the first candidate that is quick on a GPU, else the first that is bearable, else the fastest.

    `candidates` stand best first.

    A model for demonstration comes only after all the others.
    """
    models = dict.fromkeys(each.entry.model for each in candidates)
    forms = ([each for each in candidates if each.entry.model == model] for model in models)
    fits = [fit for same in forms if (fit := best_form(host, same, context, slots))]
    real = [fit for fit in fits if not fit.entry.demo]
    # Layers in RAM make reading a prompt slow, which the speed of decoding does not show.
    bearable = [fit for fit in real if fit.plan.speed >= BEARABLE and fit.plan.placement != "layers in RAM"]
    quick = [fit for fit in bearable if fit.plan.speed >= QUICK and fit.plan.cards]
    if bearable:
        return (quick or bearable)[0]
    return max(real, key=lambda fit: fit.plan.speed) if real else next(iter(fits), None)


def best_form(host: Host, forms: Sequence[Candidate], context: int | None = None, slots: int = 1) -> Fit | None:
    """Return llama-server's best form of one model, unless another engine fits as good a one.

    That must have as long a context, and be about as quick for `slots` requests at once.
    """
    usual = _best_quantisation(host, [each for each in forms if each.engine == LLAMA_SERVER], context)
    others = [each for each in forms if each.engine != LLAMA_SERVER]
    if not usual:
        return _best_quantisation(host, others, context)
    fits = [_best_quantisation(host, [each], context) for each in others]
    as_good = [
        fit
        for fit in fits
        if fit
        and fit.plan.load.context >= usual.plan.load.context
        and fit.geometry.size >= AS_PRECISE * usual.geometry.size
        and _throughput(host, fit, context, slots) >= AS_QUICK * _throughput(host, usual, context, slots)
    ]
    return min(as_good, key=lambda fit: abs(fit.geometry.size - usual.geometry.size), default=usual)


def _throughput(host: Host, fit: Fit, context: int | None, slots: int) -> float:
    """Return the tokens a second for all of `slots` requests together, which is taken to grow with their root."""
    launch = fit.planned(host, context, slots) if slots > 1 else fit.plan
    return launch.speed * math.sqrt(launch.load.slots) if launch else 0


def _best_quantisation(host: Host, forms: Sequence[Candidate], context: int | None) -> Fit | None:
    """Return the largest form that is wholly on the cards, or else the usual one, which stands first.

    One larger than the usual must cost neither the long context nor the speed, and a smaller one is taken if only
    that leaves an agent enough context.
    """
    forms = sorted(forms, key=lambda each: FORMS[each.engine].index(each.entry.form))
    plans = ((each, each.planned(host, context)) for each in forms)
    fits = [Fit(each.entry, each.geometry, found, engine=each.engine) for each, found in plans if found]
    usual = forms[0].geometry.size if forms else 0
    on_cards = [fit for fit in fits if fit.plan.placement == "gpu"]
    can_draft = any(fit.plan.load.guesses for fit in on_cards)

    def costs_nothing(launch: Plan) -> bool:
        keeps_speed = launch.speed >= QUICK and (bool(launch.load.guesses) or not can_draft)
        return keeps_speed and launch.load.context >= (context or ROOMY)

    whole = [fit for fit in on_cards if fit.geometry.size <= usual or costs_nothing(fit.plan)]
    if not whole:
        return next(iter(fits), None)
    return max(whole, key=lambda fit: (min(fit.plan.load.context, ENOUGH), fit.geometry.size))


def refusal(host: Host, model: Candidate, context: int | None, others: Sequence[Candidate]) -> Problem:
    """Return a Problem that says why `model` does not fit, and what would."""
    least = smallest(host, model.geometry, context, model.engine)
    tokens = least.load.context
    need = least.memory + least.ram.margin
    room = [*map(room_on, usable(host)), f"RAM has {in_units(host.ram_free)} free"]
    ways = []
    if model.planned(host.idle(), context) and any(gpu.holders for gpu in usable(host)):
        ways.append("stop what holds the card")
    shorter = (size for size in SHORT_CONTEXTS if size < tokens and model.planned(host, size))
    if size := next(shorter, None):
        caveat = " (short for an agent)" if size < least_context(model.geometry.shape) else ""
        ways.append(f"add --context {size}{caveat}")
    if other := best(host, others, context) or best(host, others):
        at = "" if context in (None, other.plan.load.context) else " without --context"
        merit = "which is only fit for a demonstration" if other.entry.demo else "the best model that fits"
        ways.append(f"take {other.entry.name}{at}, {merit}")
    if model.engine != LLAMA_SERVER:
        ways.append("use llama-server, whose models are smaller and can be split between a card and the RAM")
        need = least.cards[0].budget.used + least.cards[0].budget.margin if least.cards else need
    each = " on each card" if len(least.cards) * host.nodes > 1 else ""
    return Problem(
        f"{model.entry.name} needs {in_units(need)}{each} at a context of {tokens:,} tokens, but {' and '.join(room)}.",
        f"You could {', or '.join(ways)}." if ways else "No catalog model fits. Free some memory, or use --endpoint.",
    )


def room_on(gpu: Gpu) -> str:
    """Return a clause that says how much of a card is free, and what holds the rest."""
    text = f"the {gpu.name} has {in_units(gpu.memory_free)} free"
    if gpu.shares_ram:
        text += " within the RAM"
    if gpu.holders:
        held = ", ".join(f"pid {each.pid} holds {in_units(each.memory)}" for each in gpu.holders[:2])
        text += f" ({held})"
    return text
