"""inhouse plan"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.hardware.imagined import imagine
from inhouse.models.catalog import Entry
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.display import plan_view
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.chooser import Chooser
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.planning.kinds import FORMS, LLAMA_SERVER, EngineName
from inhouse.serving.planning.picks import Fit, best
from inhouse.serving.planning.plan import Budget
from inhouse.serving.planning.reasons import reasons

FORMAT = 1
VLLM_NEEDS = (
    "vLLM needs a recent driver, the CUDA toolkit, gcc and Python's headers, or on AMD a build of your own. "
    "Otherwise llama-server runs."
)


def plan(
    name: str | None, cards: Sequence[str], ram: str | None, flags: Mapping[str, object], *, as_json: bool
) -> None:
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings, **flags)
    host = host_for_planning(probe(), paths, settings)
    provisioner = Provisioner(paths, settings, host, terminal, slots=settings.parallel)
    library = provisioner.library
    is_imagined = bool(cards) or ram is not None
    if is_imagined:
        chooser = Chooser(library, imagine(cards, ram, host.ram), settings, slots=settings.parallel)
    else:
        chooser = provisioner.chooser
    if name is None and not is_imagined and not settings.endpoint:
        name = settings.model
    if name is None:
        entry = chooser.require_pick().entry
        explanation = [_why_picked(entry, settings.engine)]
    else:
        entry = chooser.choose(name, stored_first=not is_imagined)
        explanation = []
    geometry = library.geometry(entry)
    if not geometry:
        raise Problem(f"{entry.name} does not give its dimensions.", f"Plan it after: inhouse pull {entry.name}")
    found = chooser.tuned(entry, geometry, chooser.fit(entry, geometry, settings.parallel))
    fit = Fit(entry, geometry, found, engine=chooser.engine_of(entry))
    explanation += reasons(chooser.host_for(entry), geometry, fit.plan, settings.context, settings.parallel)
    if is_imagined and fit.engine == "vllm":
        explanation.append(VLLM_NEEDS)
    if not (is_imagined or library.file(entry)):
        engine = f" --engine {settings.engine}" if settings.engine else ""
        explanation.append(f"To get it, run: inhouse pull {name or entry.name}{engine}")
        stored = best(chooser.host, chooser.stored_candidates(), settings.context) if name is None else None
        if stored:
            explanation.append(f"Until then, a run uses {stored.entry.name}, which is stored.")
    if as_json:
        print(json.dumps(_report(fit, explanation), indent=2))
    else:
        plan_view.show(terminal, fit, explanation)


def _why_picked(entry: Entry, engine: EngineName | None) -> str:
    if not entry.demo:
        return "It is the best of the catalog that fits, and is quick enough or else the fastest."
    reason = "It is only fit for a demonstration, but no other model of the catalog fits."
    if engine is not None and "gguf" not in FORMS[engine]:
        reason += f" For smaller forms, use: --engine {LLAMA_SERVER}"
    return reason


def _report(fit: Fit, explanation: Sequence[str]) -> dict[str, object]:
    def budget(each: Budget) -> dict[str, object]:
        return {"name": each.name, "total": each.total, "free": each.free, "used": each.used, "parts": dict(each.parts)}

    plan = fit.plan
    return {
        "format": FORMAT,
        "model": fit.entry.name,
        "quantisation": fit.entry.known_quantisation or None,
        "engine": plan.engine,
        "placement": plan.placement,
        **asdict(plan.load),
        "layers_in_ram": plan.layers_in_ram,
        "experts_in_ram": plan.experts_in_ram,
        "threads": plan.threads,
        "checkpoints": plan.checkpoints,
        "prompt_cache": plan.prompt_cache,
        "tokens_per_second": round(plan.speed, 1),
        "prompt_tokens_per_second": round(plan.reading_speed) or None,
        "memory": plan.memory,
        "gpus": [budget(card.budget) | {"layers": card.layers} for card in plan.cards],
        "ram": budget(plan.ram),
        "reasons": list(explanation),
    }
