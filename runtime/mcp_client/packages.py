"""Installing what `npx` or `uvx` would fetch at each start, once, into a folder that can be moved."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
from dataclasses import dataclass, replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

from inhouse.agent.rules.files import built_in
from inhouse.agent.rules.policy import Policy
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware import programs
from inhouse.hardware.errors import Problem
from inhouse.models import offline, shipped
from inhouse.models.fetching.steps import PIP, making, run_step
from inhouse.models.progress import Progress
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import with_rules
from inhouse.runtime.mcp_client.listed import ServerConfig

RECORD = "inhouse.json"
FORMAT = 1
INSTALL_SECONDS = 1800
HARMLESS_OPTIONS = {
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "--offline",
    "--prefer-offline",
    "--isolated",
    "--refresh",
    "--",
}
"""These options make no difference to what is installed."""
NAMES = {"npm": r"(?:@[\w.-]+/)?[\w.-]+", "pypi": r"[\w.-]+"}
RUN_SCRIPT = (
    "import runpy, site, sys; del sys.argv[0]; site.addsitedir(sys.argv.pop(0)); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
"""A script's first line names the Python that installed it, which need not be on this machine."""
PYTHON = sys.implementation.cache_tag
"""A Python package is installed for one minor version."""


@dataclass(frozen=True)
class Package:
    kind: Literal["npm", "pypi"]
    specs: tuple[str, ...]
    """The first of these packages is the server's own."""
    program: str
    """Which of its programs to run. By default, it is the only one or the one with the package's name."""
    arguments: tuple[str, ...]

    @property
    def folder(self) -> str:
        digest = hashlib.sha256(json.dumps([self.specs, self.program]).encode()).hexdigest()[:8]
        return "-".join([self.kind, *re.findall("[A-Za-z0-9]+", self.specs[0][-48:]), digest])


def wanted(server: ServerConfig) -> Package | None:
    """Return the package that an npx or uvx command names.

    Return None for any other command, and for an option that is not understood.
    """
    runner = Path(server.command).name
    words = list(server.args)
    if runner not in ("npx", "uvx"):
        return None
    given: dict[str, list[str]] = {"-p": [], "--package": []} if runner == "npx" else {"--from": [], "--with": []}
    while words and words[0].startswith("-"):
        option, has_value, value = words.pop(0).partition("=")
        if option in given and (has_value or words):
            given[option].append(value or words.pop(0))
        elif option not in HARMLESS_OPTIONS:
            return None
    if not words:
        return None
    more = given.pop("--with", [])
    own = [spec for specs in given.values() for spec in specs]
    specs = own or [words[0]]
    program = words[0] if own else ""
    if runner == "uvx":
        specs = [re.sub(r"@(?=\d[\w.]*$)", "==", spec).removesuffix("@latest") for spec in specs]
    if any(re.match(r"[-./~]|file:|$", spec) for spec in (*specs, *more)):  # A folder is the user's to keep.
        return None
    return Package("npm" if runner == "npx" else "pypi", (*specs, *more), program, tuple(words[1:]))


def home(paths: Paths) -> Path:
    return paths.data / "mcp"


def find(package: Package, paths: Paths) -> Path | None:
    folders = (home(paths) / package.folder, shipped.find("mcp", package.folder))
    return next((folder for folder in folders if folder and _program(folder)), None)


def command(package: Package, folder: Path) -> tuple[list[str], list[Path]]:
    """Return the command that starts the package, and the paths that it has to see."""
    program = _program(folder)
    assert program
    with program.open("rb") as file:
        first = file.readline(200)
    if package.kind == "pypi" and first.startswith(b"#!"):
        python = Path(sys.executable).resolve()
        words = [str(python), "-ISB", "-c", RUN_SCRIPT, str(folder / "packages"), str(program)]
        return [*words, *package.arguments], [folder, Path(sys.base_prefix).resolve(), python]
    if package.kind == "npm" and (b"node" in first or program.suffix.endswith("js")):
        node = _node("node").resolve()
        return [str(node), str(program), *package.arguments], [folder, node]
    return [str(program), *package.arguments], [folder]


def install(package: Package, paths: Paths, progress: Progress) -> Path:
    """Install the package unless there is a copy already, and return its folder."""
    if found := find(package, paths):
        return found
    folder = home(paths) / package.folder
    rules = with_rules(Workspace(folder), paths).policy
    has_mirror = bool(getattr(rules.mirrors, package.kind))
    if not has_mirror:
        offline.before_download(package.specs[0])
    shutil.rmtree(folder, ignore_errors=True)
    with making(folder, progress) as draft:
        if draft:
            title = f"Installing {package.specs[0]} (once)"
            remedy = "Check its name, the connection and your mirror."
            if package.kind == "npm":
                (draft / "package.json").write_text("{}")
                options = ["--no-audit", "--no-fund", "--no-package-lock", "--no-update-notifier", "--loglevel=error"]
                path = f"PATH={programs.host_path()}"
                installer = ["/usr/bin/env", path, str(_node("npm")), "install", "--prefix", str(draft), *options]
            else:
                installer = [*PIP, "install", "--quiet", "--target", str(draft / "packages")]
            if has_mirror:
                with progress.step(title):
                    _run_in_sandbox([*installer, *package.specs], draft, rules, title, remedy)
            else:
                run_step(title, [*installer, *package.specs], progress, remedy)
            available = _npm_programs(draft) if package.kind == "npm" else _pypi_programs(draft)
            program = _chosen(package, available)
            record = {"format": FORMAT, "specs": package.specs, "program": str(program.relative_to(draft))}
            if package.kind == "pypi":
                record["python"] = PYTHON
            (draft / RECORD).write_text(json.dumps(record))
    return folder


def _run_in_sandbox(command: list[str], draft: Path, rules: Policy, title: str, remedy: str) -> None:
    """Run an installer where it and the packages' own scripts reach only the mirrors, and never see their logins."""
    draft = draft.resolve()
    only_mirrors = replace(rules, sources=(built_in("defaults", draft),), find_inner=dict)
    python = [Path(sys.prefix), Path(sys.base_prefix)]
    with contextlib.closing(Sandbox(Workspace(draft, rules=only_mirrors), os.environ, shown=python)) as sandbox:
        result = asyncio.run(sandbox.run(command, INSTALL_SECONDS, 2000))
    if result.status != 0:
        raise Problem(f"{title} failed:\n{result.output.strip()}", sandbox.tier.view.proxy.explanation() or remedy)


def _program(folder: Path) -> Path | None:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        program: Path = folder / record["program"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    suits = record.get("format") == FORMAT and record.get("python", PYTHON) == PYTHON
    return program if suits and program.exists() else None


def _node(name: str) -> Path:
    if found := shipped.find("node", "bin", name) or programs.outside_workspace(name):
        return Path(found)
    raise Problem(f"It needs {name}, not found on PATH.", "Install Node.js, with npm.")


def _npm_programs(folder: Path) -> dict[str, Path]:
    """Return the programs of the packages that were asked for, by name."""
    found: dict[str, Path] = {}
    for name in json.loads((folder / "package.json").read_bytes()).get("dependencies", ()):
        own = json.loads((folder / "node_modules" / name / "package.json").read_bytes()).get("bin", {})
        listed = {name.rpartition("/")[2]: own} if isinstance(own, str) else own
        found |= {program: folder / "node_modules" / name / path for program, path in listed.items()}
    return found


def _pypi_programs(folder: Path) -> dict[str, Path]:
    installed = distributions(path=[str(folder / "packages")])
    records = (each.read_text("RECORD") or "" for each in installed if each.read_text("REQUESTED") is not None)
    names = re.findall(r"(?m)/bin/([^/,]+),", "\n".join(records))
    return {file.name: file for file in (folder / "packages/bin").glob("*") if file.name in names}


def _chosen(package: Package, found: dict[str, Path]) -> Path:
    own = re.match(NAMES[package.kind], package.specs[0])
    name = package.program or (own[0].rpartition("/")[2] if own else "")
    if name in found:
        return found[name]
    if len(set(found.values())) == 1 and not package.program:
        return next(iter(found.values()))
    option = "npx --package" if package.kind == "npm" else "uvx --from"
    remedy = f"Name one of {', '.join(found)}, as in: {option} PACKAGE PROGRAM" if found else "Check its name."
    raise Problem(f"{package.specs[0]} has no program called {name}.", remedy)
