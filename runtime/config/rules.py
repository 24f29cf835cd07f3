"""What the agent may work on when it is started in the current folder."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from inhouse.agent.extensions.hooks import files as hook_files
from inhouse.agent.rules import claude
from inhouse.agent.rules.files import PROJECT_FILES, PROJECT_FOLDER, built_in, files_in, read
from inhouse.agent.rules.network import Mirrors
from inhouse.agent.rules.policy import Level, Policy, Source
from inhouse.agent.rules.rule import Permissions, Rule, SandboxSettings, literal_path
from inhouse.agent.workspace.files import SHARED_MEMORY, StandIn, Workspace
from inhouse.hardware import programs
from inhouse.hardware.errors import UsageProblem
from inhouse.models import offline
from inhouse.runtime.config import saved_rules
from inhouse.runtime.config.manuals import on_shelf
from inhouse.runtime.config.paths import ORGANISATION, Paths
from inhouse.runtime.config.repositories import shared_memory
from inhouse.runtime.config.settings import load
from inhouse.runtime.config.trust import is_trusted
from inhouse.serving.engines.sockets import socket_folders

OFFLINE = "the offline setting"
STAND_IN = "INHOUSE_STAND_IN"
"""With this variable, eval tells a run that it starts which checkout the run's folder stands in for."""
PROJECT_MARKS = {".git", PROJECT_FOLDER, claude.FOLDER}
NO_PROJECTS = {*PROJECT_MARKS, "node_modules", "site-packages", "__pycache__"}
"""These folders are not searched for projects. An installed package's settings are for those who work on it."""


def workspace_here(paths: Paths, folder: Path = Path(), added: Sequence[Path] = ()) -> Workspace:
    return with_rules(workspace_at(folder.resolve(), paths, added), paths)


def with_rules(workspace: Workspace, paths: Paths, *more: Source) -> Workspace:
    """Return the workspace with its rules.

    A worktree gets those of its origin, where the user keeps and trusts them. Each of `more` comes last in its level.
    """
    root = origin_of(workspace)
    top = project_at(root)
    saved = saved_rules.sources(paths, top)
    sources = _in_order([*_project_sources(root, paths), *saved, *_wider_sources(root, paths), *more], top)
    settings = load(paths.settings)
    inner = functools.cache(lambda: _further_policies(top, workspace.added, paths))
    policy = Policy(sources, Path.home().resolve(), inner, settings.mirrors or Mirrors(), settings.mirror_logins or {})
    for grant in policy.sandbox.write:
        for own in (paths.config, paths.data, ORGANISATION):
            if own.is_relative_to(os.path.realpath(os.path.expanduser(grant))):
                cause = f"[sandbox] lets commands write to {grant}, and so to the rules and records in {own}."
                raise UsageProblem(cause, "Grant a narrower path in permissions.toml.")
    return replace(workspace, rules=_kept_offline(policy, top) if policy.sandbox.network else policy)


def origin_of(workspace: Workspace) -> Path:
    """Return the workspace's folder, or for a worktree the user's own folder that it stands in for."""
    stand_in = workspace.stand_in
    return stand_in.origin / workspace.root.relative_to(stand_in.worktree) if stand_in else workspace.root


def _in_order(sources: Sequence[Source], top: Path) -> tuple[Source, ...]:
    return (built_in("defaults", top), *sorted(sources, key=lambda source: source.level))


def _project_sources(root: Path, paths: Paths) -> list[Source]:
    """Read the rules of the projects at and above a folder."""
    return [source for folder in _folders_down_to(root) for source in _sources_in(folder, root, paths)]


def _sources_in(project: Path, current: Path, paths: Paths) -> list[Source]:
    """Read one project's rules, for a run that starts in the `current` folder."""
    files = files_in(project / PROJECT_FOLDER)
    trusted = bool(files) and is_trusted(paths, project)
    own = [Source(Level.PROJECT, str(file), read(file), project, trusted) for file in files]
    return [*own, *(claude.source(file, Level.PROJECT, project, current) for file in claude.files_in(project))]


def _wider_sources(root: Path, paths: Paths) -> list[Source]:
    """Read the user's and the organisation's rules, whose relative paths start at the checkout around `root`."""
    top = project_at(root)
    levels = {Level.USER: paths.config, Level.ORGANISATION: ORGANISATION}
    own = [Source(level, str(file), read(file), top) for level, folder in levels.items() for file in files_in(folder)]
    return [*own, *(claude.source(file, Level.USER, top, root) for file in claude.files_in(Path.home()))]


def _further_policies(top: Path, added: Sequence[Path], paths: Paths) -> dict[str, Policy]:
    """Return the rules that a run would have in each added folder, and in each project below those or below `top`."""
    policies = _inner_policies(top, paths)
    for folder in added:
        sources = _in_order([*_project_sources(folder, paths), *_wider_sources(folder, paths)], project_at(folder))
        policies |= {str(folder): Policy(sources, Path.home().resolve()), **_inner_policies(folder, paths)}
    return policies


def _inner_policies(root: Path, paths: Paths) -> dict[str, Policy]:
    """Return the rules of each checkout or project below `root`. One whose rules cannot be read is closed."""
    policies = dict[str, Policy]()
    outer = _project_sources(root, paths)
    own = dict[Path, list[Source]]()
    for project in _projects_below(root):
        try:
            own[project] = _sources_in(project, project, paths)
        except UsageProblem as problem:
            own[project] = [_closing(project, problem)]
        between = [source for folder in (*reversed(project.parents), project) for source in own.get(folder, ())]
        sources = _in_order([*outer, *between, *_wider_sources(project, paths)], project_at(project))
        policies[str(project)] = Policy(sources, Path.home().resolve())
    return policies


def _closing(project: Path, problem: UsageProblem) -> Source:
    """Return a rule that denies a whole project. A faulty file in one of many should not stop work on the others."""
    rule = Rule.model_construct(decision="deny", path=(literal_path(project),), reason=problem.cause)
    warning = f"{problem.cause} So {project} is closed to the agent. {problem.remedy}"
    permissions = Permissions.model_construct(rule=(rule,))
    return Source(Level.PROJECT, f"the settings in {project}", permissions, Path("/"), warnings=(warning,))


def _projects_below(root: Path) -> Iterator[Path]:
    """Yield the folders below `root` that are checkouts or have settings, outer ones first. No link is followed."""
    folders = [str(root)]
    for index, folder in enumerate(folders):
        with contextlib.suppress(OSError):
            entries = list(os.scandir(folder))
            folders += [e.path for e in entries if e.is_dir(follow_symlinks=False) and e.name not in NO_PROJECTS]
            if index and any(entry.name in PROJECT_MARKS for entry in entries):
                yield Path(folder)


def _folders_down_to(root: Path) -> list[Path]:
    """Return the folders that can be projects around `root`, outermost first and ending with it."""
    home = Path.home().resolve()
    return [folder for folder in (*reversed(root.parents), root) if not home.is_relative_to(folder)]


def _kept_offline(policy: Policy, top: Path) -> Policy:
    if not offline.imposed():
        return policy
    last = Source(Level.ORGANISATION, OFFLINE, Permissions(sandbox=SandboxSettings(network=False)), top)
    return replace(policy, sources=(*policy.sources, last))


def project_to_trust(root: Path) -> Path:
    """Return the innermost folder with a project's settings, or else the checkout."""
    return next(reversed(configured_folders(root)), project_at(root))


def configured_folders(root: Path) -> list[Path]:
    """Return the folders with a project's settings, outermost first.

    So a new .git further in cannot shed the outer rules.
    """
    names = (PROJECT_FOLDER, *PROJECT_FILES)
    folders = _folders_down_to(root)
    return [f for f in folders if any(os.path.lexists(f / name) for name in names) or hook_files.shared_in(f)]


def workspace_at(root: Path, paths: Paths, added: Sequence[Path] = ()) -> Workspace:
    """Return the workspace of a run that starts in `root`. Home stays hidden, so a run there gets an empty one."""
    own = {paths.config, paths.data, paths.cache, ORGANISATION}
    if root == Path.home().resolve():
        paths.no_project.mkdir(parents=True, exist_ok=True)
        return Workspace(paths.no_project.resolve(), private=tuple(own), home=root)
    for private, what in [(Path.home().resolve(), "your home folder"), (Path("/home"), "the home folders")]:
        if private.is_relative_to(root):
            raise UsageProblem(f"{root} holds {what}, which the sandbox hides.", "Change to a project's folder first.")
    if root in (*own, paths.worktrees) or any(map(root.is_relative_to, (paths.checkpoints, paths.sessions))):
        raise UsageProblem(f"{root} holds inhouse's own files.", "Change to a project's folder first.")
    programs.WORKSPACES.add(root)
    project = project_at(root)
    if shared := shared_memory(paths, project):  # Or the agent could write notes that nobody has approved.
        own |= {shared, *project.glob(SHARED_MEMORY)}
    inside = tuple(folder for folder in (*own, *socket_folders()) if folder.is_relative_to(root))
    inside += tuple(hidden for folder in added for hidden in workspace_at(folder, paths).hidden)
    elsewhere = tuple({paths.config, paths.data, paths.cache, ORGANISATION} - {*inside})
    manuals = tuple(on_shelf(paths).values())
    texts = paths.document_texts(root)
    return Workspace(
        root, inside, _stand_in_at(root), private=elsewhere, document_texts=texts, added=tuple(added), manuals=manuals
    )


def stand_in_variables(stand_in: StandIn) -> dict[str, str]:
    return {STAND_IN: json.dumps([str(stand_in.worktree), str(stand_in.origin), stand_in.lent])}


def _stand_in_at(root: Path) -> StandIn | None:
    if STAND_IN not in os.environ:
        return None
    worktree, origin, lent = json.loads(os.environ[STAND_IN])
    return StandIn(Path(worktree), Path(origin), tuple(lent)) if root.is_relative_to(worktree) else None


def project_at(root: Path) -> Path:
    """Return the checkout that holds the folder. A repository of dotfiles does not make all of home one project."""
    folders = (folder for folder in (root, *root.parents) if not Path.home().is_relative_to(folder))
    return next((folder for folder in folders if os.path.exists(folder / ".git")), root)
