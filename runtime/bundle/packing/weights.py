"""Models for the target, laid out as the store has them."""

import json
import re

from inhouse.hardware.errors import Problem
from inhouse.models import offline
from inhouse.models.catalog import Entry
from inhouse.models.fetching.steps import making
from inhouse.models.metadata.gguf_file import parts_of
from inhouse.models.metadata.projector import PROJECTOR
from inhouse.models.store import FORMAT, stored_name
from inhouse.runtime.bundle.packing.contents import BundleContents, Component, kept
from inhouse.runtime.bundle.packing.writing import Source, tree
from inhouse.runtime.provisioning.provisioner import Provisioner


def weights_of(entry: Entry, provisioner: Provisioner) -> BundleContents:
    if entry.kind != "chat":
        provisioner.fetch(entry)
    else:
        provisioner.model(entry)
    name = name_across(entry)
    path = entry.in_place
    place = f"models/{name.replace('/', '--')}"
    files: dict[str, Source]
    if path and path.is_file():
        pieces = parts_of(path.name)
        files = {f"{place}/{stored_name(piece if pieces[1:] else '.gguf')}": path.with_name(piece) for piece in pieces}
        if projector := provisioner.library.contents(entry).projector if entry.kind == "chat" else None:
            files[f"{place}/{PROJECTOR}"] = projector
    else:
        own = tree(path or provisioner.store.folder(entry), place)
        files = {at: source for at, source in own if not at.removeprefix(f"{place}/").startswith(".")}
    if entry.path:  # The store's own record would name a folder of this machine.
        files[f"{place}/manifest.json"] = json.dumps({"format": FORMAT, "name": name}).encode()
    purl = f"pkg:huggingface/{entry.repository}@{entry.revision}" if entry.repository else ""
    revision = entry.revision if entry.repository else ""
    texts = _licence(entry, place, provisioner)
    has_text = any("/LICENSE" in at for at in texts)
    component = Component(name, revision, entry.licence, purl, "machine-learning-model", has_text)
    return BundleContents(files | texts, (component,))


def name_across(entry: Entry) -> str:
    """Return the model's name on the target. A path means nothing there, so such a model is named for its file."""
    if not entry.path:
        return entry.name
    stem = re.sub(r"[^\w.]+", "-", re.sub(r"(-\d{5}-of-\d{5})?\.gguf$", "", entry.name).lower()).strip("-.")
    suffix = "" if entry.form == "gguf" else ":SAFETENSORS"
    return f"local/{stem or 'model'}{suffix}"


def _licence(entry: Entry, place: str, provisioner: Provisioner) -> dict[str, Source]:
    """Fetch the model's licence, which the store does not keep.

    Many repositories have none but the name on their card, which is taken too.
    """
    if not entry.repository:
        return {}
    folder = kept(provisioner.paths.cache, "licence", entry.repository, entry.revision)
    try:
        with making(folder, provisioner.progress) as draft:
            if draft:
                from inhouse.models.fetching import hub

                offline.before_download(f"{entry.name}'s licence")
                for file in hub.licence_files(entry, provisioner.progress):
                    hub.download(entry, file, draft, provisioner.progress).rename(draft / file.name)
    except Problem as problem:
        provisioner.progress.note(f"The bundle goes without {entry.name}'s card and licence file. {problem.cause}")
    return dict(tree(folder, f"licences/{place}"))
