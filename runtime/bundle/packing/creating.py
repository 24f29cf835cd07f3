"""From what the user asks for to a bundle. All that can be refused is refused before anything is fetched."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from inhouse.agent.rules.files import files_below
from inhouse.hardware.host import Host
from inhouse.models.catalog import Entry
from inhouse.runtime.bundle import fleet_policy, signing
from inhouse.runtime.bundle.manifest import Manifest, Platform
from inhouse.runtime.bundle.packing import engines, licences, servers, shelf, target, wheels, writing
from inhouse.runtime.bundle.packing.contents import BundleContents, bill_of_materials, together
from inhouse.runtime.bundle.packing.interpreter import interpreter
from inhouse.runtime.bundle.packing.weights import name_across, weights_of
from inhouse.runtime.provisioning.chooser import Chooser
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.planning.kinds import FORMS, LLAMA_SERVER, EngineName


@dataclass(frozen=True)
class BundleRequest:
    host: Host
    models: Sequence[str] = ()
    engines: Sequence[EngineName] = ()
    servers: Sequence[str] = ()
    split: int | None = None
    key: Path | None = None
    policy: Path | None = None
    """This is a folder for the target's /etc/inhouse."""
    with_manuals: bool = True


def create(file: Path, request: BundleRequest, provisioner: Provisioner) -> list[Path]:
    host = request.host
    here = provisioner.host
    cache = provisioner.paths.cache
    progress = provisioner.progress
    writing.require_vacant(file)
    target.require_supported(host)
    if request.key:
        signing.require_key(request.key)
    models = [_chosen(name, request, provisioner) for name in request.models]
    wanted = dict.fromkeys([*request.engines, *(engine for _, engine in models if engine)] or [LLAMA_SERVER])
    for engine in wanted:
        engines.require_possible(engine, host, here)
    manuals = shelf.packed(provisioner.paths, progress) if request.with_manuals else BundleContents({})
    served = servers.packed(servers.chosen(request.servers, provisioner), host, provisioner)
    contents = together(
        [
            served,
            policy_in(request.policy) if request.policy else BundleContents(),
            manuals,
            interpreter(host, cache, progress, with_node=servers.NODE in served.files),
            wheels.core(host, cache, progress),
            *(engines.engine_for(engine, host, here, cache, progress) for engine in wanted),
            *(weights_of(entry, provisioner) for entry in (provisioner.embedder, *(entry for entry, _ in models))),
            BundleContents(
                {"docs/describe-host.sh": files("inhouse.runtime.bundle").joinpath("describe-host.sh").read_bytes()}
            ),
        ]
    )
    contents = together([contents, licences.missing_texts(contents.components, cache, progress)])
    glibc = target.dotted(contents.glibc) if host.system == "Linux" else ""
    platform = Platform(host.system, host.machine, glibc)
    about = Manifest(version("inhouse"), int(time.time()), platform)
    sources = {**contents.files, "sbom.cdx.json": bill_of_materials(contents.components, about.version, about.created)}
    return writing.write(file, about, sources, progress, growth=contents.growth, split=request.split, key=request.key)


def policy_in(folder: Path) -> BundleContents:
    return BundleContents({f"{fleet_policy.FOLDER}/{file.relative_to(folder)}": file for file in files_below(folder)})


def _chosen(name: str, request: BundleRequest, provisioner: Provisioner) -> tuple[Entry, EngineName | None]:
    """Return the model's form that suits the target, and its engine: the first of those named that can load it."""
    entry = provisioner.library.find(name)
    if entry.kind != "chat":
        return entry, None
    is_exact = ":" in name or entry.in_place
    able = (engine for engine in request.engines if not is_exact or entry.form in FORMS[engine])
    settings = provisioner.settings.model_copy(update={"engine": next(able, None), "context": None})
    chooser = Chooser(provisioner.library, request.host, settings)
    entry = chooser.form_of(entry, name)
    chooser.require_room(entry)
    if entry.path:
        provisioner.progress.note(f"On the target, {name} is named {name_across(entry)}.")
    return entry, chooser.engine_of(entry)
