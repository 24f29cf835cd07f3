"""Finding the project's environment, so that commands run the project's Python and tools and not inhouse's own."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.workspace.files import Workspace, is_environment

ENVIRONMENT_NAMES = (".venv", "venv", "env", ".env", ".conda")
NODE_PROGRAMS = "node_modules/.bin"
RUN_UNASKED = ("bash", "git", "git-lfs", "ls")
"""The programs that run without permission even on a tier that does not protect the workspace."""


@dataclass(frozen=True)
class Activation:
    python: Path | None = None
    """The project's virtual or conda environment."""
    programs: tuple[Path, ...] = ()
    """The folders that go first on PATH."""

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that activate this on top of `environment`."""
        first = [str(folder) for folder in self.programs]
        rest = [folder for folder in environment.get("PATH", os.defpath).split(os.pathsep) if folder not in first]
        if _is_only_for_inhouse(environment):
            rest.sort(key=lambda folder: _is_inhouses(Path(folder).parent))
        variables = {"PATH": os.pathsep.join([*first, *rest])}
        if self.python:
            name = "CONDA_PREFIX" if os.path.exists(self.python / "conda-meta") else "VIRTUAL_ENV"
            variables[name] = str(self.python)
        return variables


def find_activation(
    workspace: Workspace, top: Path, environment: Mapping[str, str], *, is_protected: bool = True
) -> Activation:
    """Find the environments nearest to the workspace, up to `top`. One there that the user has activated comes first.

    Unless the workspace `is_protected`, a folder that would replace a program which runs unasked is left out.
    """

    def is_usable(programs: Path) -> bool:
        real = as_lent(workspace, programs)
        replaces = any(os.path.lexists(real / name) for name in RUN_UNASKED)
        return os.path.exists(real) and os.pathsep not in str(programs) and (is_protected or not replaces)

    folders = [folder for folder in (workspace.root, *workspace.root.parents) if folder.is_relative_to(top)]
    activated = [Path(environment[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if name in environment]
    candidates = [folder for folder in activated if folder.is_relative_to(top)]
    candidates += [folder / name for folder in folders for name in ENVIRONMENT_NAMES]
    python = next((f for f in candidates if is_environment(as_lent(workspace, f)) and is_usable(f / "bin")), None)
    programs = [python / "bin"] if python else []
    programs += filter(is_usable, (folder / NODE_PROGRAMS for folder in folders))
    return Activation(python, tuple(programs))


def interpreter_folders(workspace: Workspace, python: Path | None) -> Iterator[Path]:
    """Yield the programs and libraries of the Python that a virtual environment was made from."""
    if python:
        installation = Path(os.path.realpath(as_lent(workspace, python) / "bin/python")).parent.parent
        if any(installation.glob("lib/python3*/os.py")):  # A command may have made that link, to lead anywhere.
            yield from (installation / name for name in ("bin", "lib", "include"))


def without_inhouses(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables without a VIRTUAL_ENV that the user activated only to start inhouse."""
    variables = dict(environment)
    if _is_inhouses(Path(variables.get("VIRTUAL_ENV", ""))) and _is_only_for_inhouse(environment):
        del variables["VIRTUAL_ENV"]
    return variables


def _is_inhouses(folder: Path) -> bool:
    is_virtual = sys.prefix != sys.base_prefix
    return is_virtual and folder.is_absolute() and os.path.realpath(folder) == os.path.realpath(sys.prefix)


def _is_only_for_inhouse(environment: Mapping[str, str]) -> bool:
    """Tell whether inhouse has an environment of its own, and was not installed into the one that the user works in."""
    is_beside_source = Path(__file__).resolve().is_relative_to(Path(sys.prefix).resolve().parent / "agent")
    return is_beside_source or not _is_inhouses(Path(environment.get("VIRTUAL_ENV", "")))


def as_lent(workspace: Workspace, path: Path) -> Path:
    """Return where a path is on the host. A worktree borrows its installed packages from its origin."""
    stand_in = workspace.stand_in
    if stand_in and any(path.is_relative_to(stand_in.worktree / name) for name in stand_in.lent):
        return stand_in.origin / path.relative_to(stand_in.worktree)
    return path
