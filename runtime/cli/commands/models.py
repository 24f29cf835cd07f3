"""inhouse models"""

import json
from collections.abc import Iterator
from dataclasses import asdict

from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.host import probe
from inhouse.hardware.units import in_units
from inhouse.models.catalog import Entry
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning import model_rows
from inhouse.runtime.provisioning.model_rows import Row, row_of, verdict
from inhouse.runtime.provisioning.provisioner import Provisioner

FORMAT = 1


def models(action: str, name: str | None, *, as_json: bool) -> None:
    if action not in ("list", "show", "remove") or (action == "list") != (name is None):
        raise UsageProblem(
            "That is not a use of inhouse models.",
            "Run: inhouse models, inhouse models show MODEL or inhouse models remove MODEL",
        )
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings)
    provisioner = Provisioner(paths, settings, host_for_planning(probe(), paths, settings), terminal)
    if name is None:
        rows = model_rows.listed(provisioner)
        report: Row = {"models": rows}
        lines = _table(rows)
    elif action == "show":
        report = _details(provisioner, provisioner.library.find(name))
        lines = _described(report)
    else:
        report = _remove(provisioner, name)
        lines = iter([f"Removed {report['removed']}, which frees {in_units(report['freed'])}."])
    if as_json:
        print(json.dumps({"format": FORMAT, **report}, indent=2))
    else:
        terminal.result("\n".join(lines))


def _table(rows: list[Row]) -> Iterator[str]:
    cells = [("Model", "Size", "Here", "On this host")]
    for row in rows:
        if row["stored"]:
            here = "stored"
        elif row["path"]:
            here = "in place"
        else:
            here = ""
        cells.append((row["name"], in_units(row["size"]) if row["size"] else "", here, verdict(row)))
    width = max(len(name) for name, *_ in cells)
    yield from (f"{name:<{width}}  {size:>8}  {here:<8}  {fit}".rstrip() for name, size, here, fit in cells)


def _details(provisioner: Provisioner, entry: Entry) -> Row:
    row = row_of(provisioner, entry)
    geometry = provisioner.library.geometry(entry) if entry.kind == "chat" and not row["fault"] else None
    shape = geometry.shape if geometry else None
    if geometry and not (entry.shape or row["path"]):  # The hub has only now been asked.
        row = row_of(provisioner, entry.model_copy(update={"shape": shape, "size": geometry.size}))
    kin = [each for each in provisioner.library.catalog.values() if each.model == entry.model and each.form != "gguf"]
    return row | {
        "repository": entry.repository or None,
        "files": list(entry.files),
        "quantisation": entry.known_quantisation or None,
        "licence": entry.licence or None,
        "dialect": entry.dialect or None,
        "sampling": asdict(entry.sampling) if entry.sampling else None,
        "architecture": shape.kind if shape else None,
        "shape": shape.model_dump(exclude_defaults=True) if shape else None,
        "other_engines": {
            form: [each.repository for each in kin if each.form == form] for form in {each.form: 0 for each in kin}
        },
        "other_forms": {each.name: each.form for each in kin},
    }


def _described(details: Row) -> Iterator[str]:
    def listed(values: Row | None) -> str:
        return ", ".join(f"{key} {value}" for key, value in (values or {}).items() if value is not None)

    size = in_units(details["size"]) if details["size"] else ""
    facts = {
        "Model": details["name"],
        "From": " ".join(filter(None, [details["repository"], *details["files"]])),
        "Weights": ", ".join(filter(None, [details["quantisation"], size])),
        "Here": details["path"] or f"not yet. Run: inhouse pull {details['name']}",
        "This host": details["fault"] or verdict(details),
        "Licence": details["licence"],
        "Kind": details["architecture"],
        "Shape": listed(details["shape"]),
        "Dialect": details["dialect"],
        "Sampling": listed(details["sampling"]),
        "Also as": ", ".join(f"{name} ({form})" for name, form in details["other_forms"].items()),
    }
    yield from (f"{title:<11}{text}" for title, text in facts.items() if text)


def _remove(provisioner: Provisioner, name: str) -> Row:
    """Remove a model. Only a folder of the store is ever removed, and never what a path names."""
    library = provisioner.library
    entry = next((each for each in library.stored() if each.name.lower() == name.lower()), None) or library.find(name)
    if not library.store.has(entry):
        forms = [each.name for each in library.stored() if each.model == entry.model]
        if entry.path:
            raise UsageProblem(f"{entry.path} is not in inhouse's store.", "Remove it with what put it there.")
        raise UsageProblem(
            f"{entry.name} is not stored.",
            f"Name one of: {', '.join(forms)}" if forms else "To see what is, run: inhouse models",
        )
    freed = library.store.size(entry)
    library.store.remove(entry)
    return {"removed": entry.name, "freed": freed}
