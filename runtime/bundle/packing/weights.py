"""Models for the target, laid out as the store has them."""

import json
import re

from inhouse.hardware.errors import Problem
from inhouse.models import offline
from inhouse.models.catalog import Entry
from inhouse.models.fetching.steps import making
from inhouse.models.metadata.gguf_file import parts_of
from inhouse.models.store import FORMAT, stored_name
from inhouse.runtime.bundle.packing.contents import BundleContents, Component, kept
from inhouse.runtime.bundle.packing.writing import Source, tree
from inhouse.runtime.provisioning.provisioner import Provisioner


def weights_of(entry: Entry, supplies: Provisioner) -> BundleContents:
    if entry.kind == "embedder":
        supplies.fetch(entry)
    else:
        supplies.model(entry)
    name, path = name_across(entry), entry.in_place
    place = f"models/{name.replace('/', '--')}"
    files: dict[str, Source]
    if path and path.is_file():
        pieces = parts_of(path.name)
        files = {f"{place}/{stored_name(piece if pieces[1:] else '.gguf')}": path.with_name(piece) for piece in pieces}
    else:
        own = tree(path or supplies.store.folder(entry), place)
        files = {at: source for at, source in own if not at.removeprefix(f"{place}/").startswith(".")}
    if entry.path:  # The store's own record would name a folder of this machine.
        files[f"{place}/manifest.json"] = json.dumps({"format": FORMAT, "name": name}).encode()
    purl = f"pkg:huggingface/{entry.repository}@{entry.revision}" if entry.repository else ""
    component = Component(name, entry.revision * bool(entry.repository), entry.licence, purl, "machine-learning-model")
    return BundleContents(files | _licence(entry, place, supplies), (component,))


def name_across(entry: Entry) -> str:
    """A path means nothing on the target, so such a model is named for its file."""
    if not entry.path:
        return entry.name
    stem = re.sub(r"[^\w.]+", "-", re.sub(r"(-\d{5}-of-\d{5})?\.gguf$", "", entry.name).lower()).strip("-.")
    return f"local/{stem or 'model'}{':SAFETENSORS' * (entry.form != 'gguf')}"


def _licence(entry: Entry, place: str, supplies: Provisioner) -> dict[str, Source]:
    """The store keeps no licence. Many repositories have none but the name on their card, which is taken too."""
    if not entry.repository:
        return {}
    folder = kept(supplies.paths.cache, "licence", entry.repository, entry.revision)
    try:
        with making(folder, supplies.progress) as draft:
            if draft:
                from inhouse.models.fetching import hub

                offline.before_download(f"{entry.name}'s licence")
                for file in hub.licence_files(entry):
                    hub.download(entry, file, draft, supplies.progress).rename(draft / file.name)
    except Problem as problem:
        supplies.progress.note(f"The bundle goes without the text of {entry.name}'s licence. {problem.cause}")
    return dict(tree(folder, f"licences/{place}"))
