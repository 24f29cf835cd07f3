"""The user's MCP servers for the target: their packages, and their definitions without keys."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import Host
from inhouse.runtime.bundle.manifest import ManifestItem
from inhouse.runtime.bundle.packing import wheels
from inhouse.runtime.bundle.packing.contents import LICENCE, BundleContents, Component, together
from inhouse.runtime.bundle.packing.target import platform_of
from inhouse.runtime.bundle.packing.writing import Source, tree
from inhouse.runtime.mcp_client import listed, packages, switches
from inhouse.runtime.provisioning.provisioner import Provisioner

NODE = "node"
"""By this link the client finds the Node.js that lies beside the Python."""
REFERENCE = re.compile(r"(\w+ )?\$\{[\w:]+\}")


def chosen(names: Sequence[str], provisioner: Provisioner) -> list[listed.ServerEntry]:
    own = listed.of_user(provisioner.paths, provisioner.progress.note) if names else {}
    for name in names:
        if listed.prefix(name) not in own:
            raise UsageProblem(f"You have no MCP server named {name!r}.", "Add it first, with: inhouse mcp add")
        try:
            _ = own[listed.prefix(name)].server
        except ValueError as error:
            raise UsageProblem(f"The MCP server {name} is wrong: {error}.", "Fix it, or leave it out.") from error
    return [own[name] for name in dict.fromkeys(map(listed.prefix, names))]


def packed(entries: Sequence[listed.ServerEntry], host: Host, provisioner: Provisioner) -> BundleContents:
    contents = []
    definitions = {}
    note = provisioner.progress.note
    for entry in entries:
        definitions[entry.name], variables = without_secrets(entry)
        if variables:
            note(f"{entry.name} goes without the values of its settings. On the target, set: {', '.join(variables)}")
        if package := packages.wanted(entry.server):
            contents.append(_package(entry.name, package, host, provisioner))
        needs = [word for word in re.split("[=\0]", "\0".join(entry.server.args)) if word.startswith("/")]
        if entry.server.command and not package:
            needs.insert(0, entry.server.command)
        if needs:
            note(f"{entry.name} names what the bundle does not bring: {', '.join(needs)}")
    document = json.dumps({"format": listed.FORMAT, "mcpServers": definitions}, indent=2).encode()
    return together([*contents, BundleContents({f"mcp/{listed.FILE}": document} if entries else {})])


def without_secrets(entry: listed.ServerEntry) -> tuple[dict[str, Any], list[str]]:
    """Return the entry with each variable and header as a reference to a variable, since any could be a key, and those
    variables' names.
    """
    raw = switches.tidied(entry.raw)
    variables = []
    for part, values in (("env", dict(entry.server.env)), ("headers", dict(entry.server.headers))):
        for key in [key for key, value in values.items() if not REFERENCE.fullmatch(value)]:
            variables.append(key if part == "env" else re.sub(r"\W", "_", f"{entry.name}_{key}").upper())
            values[key] = f"${{{variables[-1]}}}"
        if values:
            raw[part] = values
    # Other programs' keys can hold secrets too.
    known = {"serverUrl", "httpUrl", *(field.alias or name for name, field in listed.ServerConfig.model_fields.items())}
    return {key: value for key, value in raw.items() if key in known}, variables


def _package(name: str, package: packages.Package, host: Host, provisioner: Provisioner) -> BundleContents:
    folder = packages.install(package, provisioner.paths, provisioner.progress)
    place = f"mcp/{package.folder}"
    files: dict[str, Source] = {path: source for path, source in tree(folder, place) if "/__pycache__/" not in path}
    is_native = any(path.endswith((".so", ".node", ".dylib")) for path in files)
    found = together(_npm_components(folder) if package.kind == "npm" else _pypi_components(folder))
    if is_native and (platform_of(host) != platform_of(provisioner.host) or () < host.glibc < found.glibc):
        raise Problem(
            f"The MCP server {name} has compiled code for this machine, which would not load on the target.",
            "Make the bundle on a machine or in a container with the target's platform and glibc.",
        )
    licences = {f"licences/{path}": at for path, at in files.items() if LICENCE.match(path.rpartition("/")[2])}
    files |= {path: source for path, source in licences.items() if isinstance(source, Path)}
    return together(
        [found, BundleContents(files | ({NODE: ManifestItem(NODE, link="python")} if package.kind == "npm" else {}))]
    )


def _pypi_components(folder: Path) -> Iterator[BundleContents]:
    for info in folder.glob("packages/*.dist-info"):
        tags = (info / "WHEEL").read_text()
        yield wheels.described((info / "METADATA").read_bytes(), tags, has_licence_text=_any_licence(info.rglob("*")))


def _npm_components(folder: Path) -> Iterator[BundleContents]:
    for file in folder.rglob("package.json"):
        if re.search(r"/node_modules/(@[^/]+/)?[^/]+/package\.json$", str(file)):
            fields = json.loads(file.read_bytes())
            name, version, licence = (str(fields.get(key, "")) for key in ("name", "version", "license"))
            has_text = _any_licence(file.parent.iterdir())
            component = Component(name, version, licence, f"pkg:npm/{quote(name)}@{version}", "library", has_text)
            yield BundleContents({}, (component,))


def _any_licence(paths: Iterable[Path]) -> bool:
    return any(LICENCE.match(path.name) and path.is_file() for path in paths)
