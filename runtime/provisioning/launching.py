"""From a chosen model to all that it takes to start an engine with it."""

from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent.workspace.locks import key_of
from inhouse.hardware.digests import fingerprint
from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.units import in_units
from inhouse.models.catalog import Entry
from inhouse.models.elsewhere import OLLAMA
from inhouse.models.memory import MIB, checkpoint
from inhouse.models.metadata.gguf_file import Contents, ModelFile
from inhouse.models.profile import SMALL, Aid, Profile, profile_for
from inhouse.runtime.display.plan_view import where
from inhouse.runtime.provisioning import approval
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.engines import speed
from inhouse.serving.engines.command_line import launch_of
from inhouse.serving.engines.launch import Launch
from inhouse.serving.engines.llama.prefixes import PrefixSaving, SavedStates
from inhouse.serving.engines.probe import FirstLoad
from inhouse.serving.planning.kinds import LLAMA_SERVER
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.reasons import compromises, sight
from inhouse.serving.planning.tuning import Tuning


@dataclass(frozen=True)
class Prepared:
    name: str
    file: ModelFile
    profile: Profile
    plan: Plan
    launch: Launch
    tuning: Tuning


def prepare(choice: Entry, provisioner: Provisioner, slots: int = 1, steps_down: int = 0) -> Prepared:
    """Fetch what is missing, and plan for the memory that is free. Each step down takes a tenth less of it."""
    cluster = provisioner.cluster
    note = provisioner.progress.note
    if cluster and cluster.name != choice.name:
        raise UsageProblem(f"The cluster's hosts hold {cluster.model}, and no other model.", "Ask for that one.")
    approved = provisioner.settings.approved_models
    approval.require_local(choice, approved)
    choice = provisioner.obtain(choice)
    file = provisioner.model(choice)
    if approved is not None:
        approval.require_genuine(choice, file.path, provisioner.paths.cache, provisioner.progress)
    plan = provisioner.chooser.launch(choice, slots, steps_down)
    host = provisioner.reached(plan.engine)
    program = provisioner.program(plan.engine)
    if steps_down:
        note(
            f"Memory ran out while loading, so this is one step down the plan: {where(plan)}, "
            f"with {plan.load.context:,} tokens of {plan.load.cache_type} cache, in {in_units(plan.memory)}."
        )
    for line in compromises(host, plan, slots):
        note(line)
    drafter = provisioner.library.drafter_of(choice) if plan.load.drafter else None
    drafter_file = provisioner.library.file(drafter) if drafter else None
    contents = provisioner.library.contents(choice)
    if provisioner.settings.sight and not plan.sight and (reason := _why_blind(choice, contents, plan)):
        note(reason)
    launch = launch_of(plan, host, program, file.path, choice.name, drafter_file, contents.projector)
    launch = replace(launch, first_load=_first_load(file, provisioner, plan, program))
    profile = profile_of(choice, file, provisioner.settings.aids)
    if cluster:
        launch = replace(launch, variables={**launch.variables, **cluster.node.variables})
    if choice.name.startswith(OLLAMA):
        instead = provisioner.library.instead_of(provisioner.library.contents(choice).geometry)
        launch = replace(launch, remedy=f"Ollama exports some models for its own engine. {instead}")
    if plan.engine == LLAMA_SERVER:
        record = provisioner.speeds / f"{key_of(program)}-{key_of(file.path / plan.placement)}.json"
        launch = replace(launch, speed_record=str(record), saving=_saving(choice, provisioner, plan, program))
        if complaint := speed.complaint(record):
            note(complaint)
    return Prepared(choice.name, file, profile, plan, launch, provisioner.chooser.tuning(choice))


def _why_blind(entry: Entry, contents: Contents, plan: Plan) -> str:
    """Return why a launch cannot see images, or "" if its model never could."""
    if contents.geometry.vision:
        return sight(plan)
    if contents.projector_damage:
        return f"The model sees no images. {contents.projector_damage} Download or copy it again."
    return f"For the model to see images, run: inhouse pull {entry.name}" if entry.projector else ""


def profile_of(entry: Entry, file: ModelFile, chosen_aids: frozenset[Aid] | None = None) -> Profile:
    """Return the profile for the model's size, changed by what its files recommend and then by its entry.

    The aids were made for the small profile, so an entry that names any gets it, unless the user has chosen none.
    """
    profile = profile_for(file.parameters)
    if entry.aids is not None and chosen_aids != frozenset():
        profile = (SMALL if entry.aids else profile).with_aids(entry.aids)
    if entry.tool_shape:
        profile = replace(profile, tool_shape=entry.tool_shape)
    recommended = profile.sampling if profile.aids else replace(profile.sampling, **file.sampling)
    return replace(profile, sampling=entry.sampling or recommended)


def _first_load(file: ModelFile, provisioner: Provisioner, plan: Plan, program: Path) -> FirstLoad:
    """Return the question for a first load. It is asked again when the weights, the build or the devices change."""
    facts = (_versions(file.path, program), [card.gpu.name for card in plan.cards], plan.load.cache_type)
    return FirstLoad(file.bos if file.adds_bos else "", provisioner.paths.cache / "answered" / fingerprint(facts, 16))


def _versions(*files: Path) -> list[tuple[str, int, int]]:
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _saving(choice: Entry, provisioner: Provisioner, plan: Plan, program: Path) -> PrefixSaving | None:
    """Return how to save prompts, or None if the settings give them no space."""
    contents = provisioner.library.contents(choice)
    load = plan.load
    most = provisioner.settings.saved_prompts_mib * MIB
    if not most:
        return None
    files = _versions(contents.model.path, program)
    edition = repr((files, load.cache_type, load.flash_attention, load.draft_head, load.drafter))
    rewinds = not checkpoint(contents.geometry.shape, load)
    return PrefixSaving(SavedStates(provisioner.paths.saved_prompts, most, edition), rewinds, bool(plan.prompt_cache))
