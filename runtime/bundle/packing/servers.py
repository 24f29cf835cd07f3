"""The user's MCP servers for the target: their packages, and their definitions without keys."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import Host
from inhouse.runtime.bundle.manifest import Item
from inhouse.runtime.bundle.packing import wheels
from inhouse.runtime.bundle.packing.contents import LICENCE, BundleContents, Component, together
from inhouse.runtime.bundle.packing.target import platform_of
from inhouse.runtime.bundle.packing.writing import Source, tree
from inhouse.runtime.mcp_client import listed, packages, switches
from inhouse.runtime.provisioning.provisioner import Provisioner

NODE = "node"
"""The link by which the client finds the Node.js that lies beside the Python."""
REFERENCE = re.compile(r"(\w+ )?\$\{[\w:]+\}")


def chosen(names: Sequence[str], supplies: Provisioner) -> list[listed.ServerEntry]:
    own = listed.of_user(supplies.paths, supplies.progress.note) if names else {}
    for name in names:
        if listed.prefix(name) not in own:
            raise UsageProblem(f"You have no MCP server named {name!r}.", "Add it first, with: inhouse mcp add")
        try:
            _ = own[listed.prefix(name)].server
        except ValueError as error:
            raise UsageProblem(f"The MCP server {name} is wrong: {error}.", "Mend it, or leave it out.") from error
    return [own[name] for name in dict.fromkeys(map(listed.prefix, names))]


def packed(entries: Sequence[listed.ServerEntry], host: Host, supplies: Provisioner) -> BundleContents:
    loads, definitions, note = [], {}, supplies.progress.note
    for entry in entries:
        definitions[entry.name], variables = without_secrets(entry)
        if variables:
            note(f"{entry.name} goes without the values of its settings. On the target, set: {', '.join(variables)}")
        if package := packages.wanted(entry.server):
            loads.append(_package(entry.name, package, host, supplies))
        places = [word for word in re.split("[=\0]", "\0".join(entry.server.args)) if word.startswith("/")]
        if needs := [entry.server.command] * bool(entry.server.command and not package) + places:
            note(f"{entry.name} names what the bundle does not bring: {', '.join(needs)}")
    document = json.dumps({"format": listed.FORMAT, "mcpServers": definitions}, indent=2).encode()
    return together([*loads, BundleContents({f"mcp/{listed.FILE}": document} if entries else {})])


def without_secrets(entry: listed.ServerEntry) -> tuple[dict[str, Any], list[str]]:
    """Any variable or header could be a key, so each becomes a reference to a variable, which is returned too."""
    raw, variables = switches.tidied(entry.raw), []
    for part, values in (("env", dict(entry.server.env)), ("headers", dict(entry.server.headers))):
        for key in [key for key, value in values.items() if not REFERENCE.fullmatch(value)]:
            variables.append(key if part == "env" else re.sub(r"\W", "_", f"{entry.name}_{key}").upper())
            values[key] = f"${{{variables[-1]}}}"
        raw |= {part: values} if values else {}
    # Other programs' keys can hold secrets too.
    known = {"serverUrl", "httpUrl", *(field.alias or name for name, field in listed.ServerConfig.model_fields.items())}
    return {key: value for key, value in raw.items() if key in known}, variables


def _package(name: str, package: packages.Package, host: Host, supplies: Provisioner) -> BundleContents:
    folder, place = packages.install(package, supplies.paths, supplies.progress), f"mcp/{package.folder}"
    files: dict[str, Source] = {path: source for path, source in tree(folder, place) if "/__pycache__/" not in path}
    is_native = any(path.endswith((".so", ".node", ".dylib")) for path in files)
    found = together(_of_npm(folder) if package.kind == "npm" else _of_pypi(folder))
    if is_native and (platform_of(host) != platform_of(supplies.host) or () < host.glibc < found.glibc):
        raise Problem(
            f"The MCP server {name} has compiled code for this machine, which would not load on the target.",
            "Make the bundle on a machine or in a container with the target's platform and glibc.",
        )
    licences = {f"licences/{path}": at for path, at in files.items() if LICENCE.match(path.rpartition("/")[2])}
    files |= {path: source for path, source in licences.items() if isinstance(source, Path)}
    return together(
        [found, BundleContents(files | ({NODE: Item(NODE, link="python")} if package.kind == "npm" else {}))]
    )


def _of_pypi(folder: Path) -> Iterator[BundleContents]:
    for info in folder.glob("packages/*.dist-info"):
        yield wheels.described((info / "METADATA").read_bytes(), (info / "WHEEL").read_text())


def _of_npm(folder: Path) -> Iterator[BundleContents]:
    for file in folder.rglob("package.json"):
        if re.search(r"/node_modules/(@[^/]+/)?[^/]+/package\.json$", str(file)):
            fields = json.loads(file.read_bytes())
            name, version, licence = (str(fields.get(key, "")) for key in ("name", "version", "license"))
            yield BundleContents({}, (Component(name, version, licence, f"pkg:npm/{quote(name)}@{version}"),))
