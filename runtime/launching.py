"""From a chosen model to all that it takes to start an engine with it."""

from dataclasses import dataclass, replace

from inhouse.hardware.host import in_units
from inhouse.models.catalog import Entry
from inhouse.models.elsewhere import OLLAMA
from inhouse.models.gguf_file import ModelFile
from inhouse.models.profile import Profile, profile_for
from inhouse.runtime.plan_view import where
from inhouse.runtime.supplies import Supplies
from inhouse.serving.launch import Launch
from inhouse.serving.llama.build import SERVER
from inhouse.serving.llama.options import options, variables
from inhouse.serving.plan import Plan
from inhouse.serving.reasons import compromises


@dataclass(frozen=True)
class Prepared:
    name: str
    file: ModelFile
    profile: Profile
    plan: Plan
    launch: Launch


def prepare(choice: Entry, supplies: Supplies, slots: int = 1, steps_down: int = 0) -> Prepared:
    """Fetches what is missing, and plans for the memory that is free. Each step down takes a tenth less of it."""
    is_new = not supplies.llama.find(SERVER)
    choice, server = supplies.obtain(choice), supplies.engine()
    file, chooser = supplies.model(choice), (replace(supplies) if is_new else supplies).chooser  # A new build is asked.
    plan = chooser.launch(choice, slots, steps_down)
    if steps_down:
        supplies.progress.note(
            f"Memory ran out while loading, so this is one step down the plan: {where(plan)}, "
            f"with {plan.load.context:,} tokens of {plan.load.cache_type} cache, in {in_units(plan.memory)}."
        )
    for line in compromises(chooser.host, plan, slots):
        supplies.progress.note(line)
    profile, remedy = profile_for(file.parameters), ""
    if choice.name.startswith(OLLAMA):
        instead = supplies.library.instead_of(supplies.library.contents(choice).geometry)
        remedy = f"Ollama exports some models for its own engine. {instead}"
    title = f"llama-server with {choice.name} on the {'GPU' if plan.cards else 'CPU'}"
    launch = Launch(title, (str(server), *options(file.path, plan)), variables(plan), plan.load.slots, remedy)
    return Prepared(choice.name, file, replace(profile, sampling=choice.sampling or profile.sampling), plan, launch)
