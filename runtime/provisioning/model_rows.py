"""What is known of each model without asking a hub: its size, whether it is here, and how it would run."""

from typing import Any

from inhouse.hardware.errors import Problem
from inhouse.models import elsewhere
from inhouse.models.catalog import Entry
from inhouse.models.metadata.geometry import Geometry
from inhouse.models.metadata.gguf_file import parts_of
from inhouse.runtime.provisioning.approval import is_approved
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.planning.kinds import FORMS, engine_for
from inhouse.serving.planning.planner import plan

Row = dict[str, Any]


def listed(provisioner: Provisioner) -> list[Row]:
    library = provisioner.library
    entries = {entry.name: entry for entry in (*library.catalog.values(), *library.stored())} | {**library.others}
    offered = {each.entry.name for each in provisioner.chooser.offered()}
    shown = (
        entry
        for entry in entries.values()
        if entry.form == "gguf" or entry.name in offered or not entry.shape or library.store.has(entry)
    )
    approved = provisioner.settings.approved_models
    usable = (each for each in shown if each.kind != "chat" or library.store.has(each) or is_approved(each, approved))
    return [row_of(provisioner, _located(entry)) | {"name": entry.name} for entry in usable]


def row_of(provisioner: Provisioner, entry: Entry) -> Row:
    """Describe one model, without asking a hub. A model that cannot be read is listed with its fault."""
    library = provisioner.library
    size = entry.size
    fault = ""
    geometry: Geometry | None = None
    try:
        if entry.kind == "chat" and (library.file(entry) or entry.shape or entry.path):
            geometry = library.geometry(entry)
        if file := entry.in_place:
            if geometry and file.is_dir():
                size = geometry.size
            else:
                size = sum(file.with_name(part).stat().st_size for part in parts_of(file.name))
    except (Problem, OSError) as error:
        fault = " ".join(str(error).splitlines())
    is_stored = library.store.has(entry)
    host = provisioner.chooser.host
    named = provisioner.settings.engine
    engine = named if named and entry.form in FORMS[named] else engine_for(entry.form, host)
    found = None
    placement = None
    if geometry:
        found = plan(host, geometry, provisioner.settings.context, engine=engine)
        placement = found.placement if found else "does not fit"
    return {
        "name": entry.name,
        "kind": entry.kind,
        "form": entry.form,
        "engine": engine if entry.kind == "chat" else None,
        "size": library.store.size(entry) if is_stored else size,
        "stored": is_stored,
        "path": str(entry.path or library.store.folder(entry)) if is_stored or entry.path else None,
        "placement": placement,
        "context": found.load.context if found else None,
        "tokens_per_second": round(found.speed, 1) if found else None,
        "fault": fault or None,
    }


def verdict(row: Row) -> str:
    if row["fault"]:
        return "cannot be loaded"
    if row["kind"] == "embedder":
        return "the embedder for memory"
    if row["kind"] == "drafter":
        return "a drafter, for inhouse bench --tune"
    if not row["context"]:
        return str(row["placement"] or "")
    place = row["placement"].replace("gpu", "GPU").replace("cpu", "CPU")
    if row["engine"] != "llama-server":
        place += f" with {row['engine']}"
    return f"{place}, {row['context'] // 1024}K, about {row['tokens_per_second']:.0f} tok/s"


def _located(entry: Entry) -> Entry:
    """Return the entry with its path resolved.

    One whose path is wrong is left as it is, and is listed with that fault.
    """
    try:
        return elsewhere.located(entry)
    except Problem:
        return entry
