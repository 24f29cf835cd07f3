"""Where a package is installed, in the version that the project uses.

This follows the project's links and lock files, so a place counts only if the file tools may read it.
"""

import contextlib
import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from inhouse.agent.sandbox.activation import as_lent
from inhouse.agent.sandbox.libraries import CARGO_SOURCES, GO_MODULES, cached_sources, installation_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.disk import read_file
from inhouse.agent.workspace.files import MAX_FILE_BYTES, ToolError

PACKAGE = re.compile(r"@?\w[\w.-]*(/\w[\w.-]*)*")
RUST_LIBRARY = ("std", "core", "alloc")
GO_REQUIREMENT = re.compile(
    r"(?m)^\s*(?:require\s+|replace\s+)?(\S+\.\S+)\s+(?:(?:v\S+\s+)?=>\s*(\S+)[ \t]*)?(v\d\S*)?"
)


def places_of(context: ToolContext, package: str, *, with_python: bool = True) -> list[Path]:
    """Return the folders and files of the packages that are imported by this name, in any of the languages."""
    package = package.removeprefix("node:")
    if not PACKAGE.fullmatch(package):
        return []
    languages = (_node, _rust, _go, _python) if with_python else (_node, _rust, _go)
    return readable_places(context, (place for language in languages for place in language(context, package)))


def readable_places(context: ToolContext, places: Iterable[Path]) -> list[Path]:
    real = dict.fromkeys(Path(os.path.realpath(place)) for place in places if os.path.exists(place))
    return [place for place in real if is_readable(context, place)]


def name_of(context: ToolContext, place: Path) -> str:
    """Return the path by which the model can read a file of the host's."""
    root = context.sandbox.workspace.root
    return str(place.relative_to(root) if place.is_relative_to(root) else place)


def is_readable(context: ToolContext, place: Path) -> bool:
    name = name_of(context, place)
    around = context.for_file(name, writing=False)
    # In the sandbox's own /tmp, the name is that of another file.
    return around.may_read(name, "find") and around.workspace.resolve(name) == place


def source_text(context: ToolContext, file: Path) -> str:
    """Return a file's text with its secrets unmasked, or nothing if it may not be read."""
    with contextlib.suppress(ToolError, OSError):
        if is_readable(context, real := Path(os.path.realpath(file))):
            return read_file(real, MAX_FILE_BYTES).decode(errors="replace")
    return ""


def _project_folders(context: ToolContext) -> list[Path]:
    view = context.sandbox.tier.view
    return [folder for folder in (view.root, *view.root.parents) if folder.is_relative_to(view.top)]


def _project_file(context: ToolContext, *names: str) -> str:
    """Return the text of the nearest file of such a name, for finding a version in. It is never shown."""
    for file in (folder / name for folder in _project_folders(context) for name in names):
        with contextlib.suppress(OSError):
            return read_file(file, MAX_FILE_BYTES).decode(errors="replace")
    return ""


def _python(context: ToolContext, package: str) -> Iterator[Path]:
    sandbox = context.sandbox
    if environment := sandbox.activation().python:
        environment = as_lent(sandbox.workspace, environment)
        installation: Path | None = Path(os.path.realpath(environment / "bin/python")).parent.parent
    else:
        environment = installation = installation_of(sandbox.tier.view, "python3")
    folders = [file.parent for file in installation.glob("lib/python3*/os.py")] if installation else []
    if environment:
        folders += (*environment.glob("lib/python3*/*-packages"), environment / "lib/site-packages")
    name = package.replace("-", "_").replace(".", "/")
    yield from (folder / f"{name}{suffix}" for folder in folders for suffix in ("", ".py", ".pyi"))


def _node(context: ToolContext, package: str) -> Iterator[Path]:
    types = package.removeprefix("@").replace("/", "__")
    for folder in _project_folders(context):
        installed = as_lent(context.sandbox.workspace, folder / "node_modules")
        for modules in (installed, installed / ".pnpm/node_modules"):
            yield from (modules / "@types" / types, modules / f"@types/node/{package}.d.ts", modules / package)


def _rust(context: ToolContext, package: str) -> Iterator[Path]:
    view = context.sandbox.tier.view
    if package in RUST_LIBRARY:
        yield from (
            root / f"lib/rustlib/src/rust/library/{name}/src" for root in _sysroots(context) for name in RUST_LIBRARY
        )
    crate = re.sub("[-_]", "[-_]", re.escape(package).replace("\\-", "-"))
    registry = cached_sources(view, CARGO_SOURCES)
    locked = re.findall(rf'(?m)^name = "({crate})"\s+version = "([\w.+-]+)"', _project_file(context, "Cargo.lock"))
    for name, version in reversed(locked):
        yield from list(registry.glob(f"*/{name}-{version}"))[:1] if registry else ()
        yield view.root / "vendor" / name


def _sysroots(context: ToolContext) -> list[Path]:
    """Return the folder of the Rust toolchain that the project uses, if there is one."""
    view = context.sandbox.tier.view
    rustup = Path(view.environment.get("RUSTUP_HOME") or view.home / ".rustup")
    settings = _project_file(context, "rust-toolchain.toml", "rust-toolchain")
    with contextlib.suppress(OSError):
        settings += "\n" + (rustup / "settings.toml").read_text(errors="replace")
    named = re.search(r'\A([\w.-]+)\s*$|(?:channel|default_toolchain)\s*=\s*"([\w.-]+)"', settings, re.MULTILINE)
    channel = view.environment.get("RUSTUP_TOOLCHAIN") or (named and (named[1] or named[2]))
    found = [installation_of(view, "rustc")]
    found += (
        sorted(rustup.glob(f"toolchains/{glob.escape(channel)}*"), key=lambda path: len(path.name)) if channel else ()
    )
    return [folder for folder in found if folder and (folder / "lib/rustlib").is_dir()][:1]


def _go(context: ToolContext, package: str) -> Iterator[Path]:
    view = context.sandbox.tier.view
    requirements = _project_file(context, "go.mod")
    if not requirements:
        return
    root = Path(view.environment["GOROOT"]) if "GOROOT" in view.environment else installation_of(view, "go")
    if root:
        nested = (place for place in root.glob(f"src/*/{package}") if place.parent.name not in ("cmd", "internal"))
        yield from (root / "src" / package, *sorted(nested))
    cache = cached_sources(view, GO_MODULES)
    versions = {module: (other or module, version) for module, other, version in GO_REQUIREMENT.findall(requirements)}
    for module, (source, version) in versions.items():
        unversioned = re.sub(r"[/.]v\d+$", "", module)
        is_named = package in (unversioned, unversioned.rpartition("/")[2].removeprefix("go-"))
        if cache and version and (is_named or f"{package}/".startswith(f"{module}/")):
            escaped = re.sub("[A-Z]", lambda capital: f"!{capital[0].lower()}", f"{source}@{version}")
            yield cache / escaped / ("" if is_named else package.removeprefix(module).lstrip("/"))
