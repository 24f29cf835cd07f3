"""Protecting the ordinary files that run by themselves because a hook links to them, or git's settings name them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from inhouse.agent.rules.policy import Level, Source
from inhouse.agent.rules.rule import Permissions, Rule, literal_path
from inhouse.agent.sandbox.repositories import Repository
from inhouse.agent.sandbox.view import git_folder
from inhouse.agent.workspace.files import READ_ONLY, Workspace

REASON = "A hook leads to this, so it runs by itself, outside the sandbox."
DEPTH = 2


def rules_for(workspace: Workspace, checkouts: Iterable[Path], read_only: Iterable[Path]) -> Source | None:
    """Return the rule that asks before such a file is changed or created, if the workspace has any."""
    places = [place for top in checkouts for place in Repository(top, git_folder(top), workspace).programs()]
    for path in read_only:
        if path.name != ".git" and (path.name in READ_ONLY or _is_built_in(workspace, path)):
            places.append(path)
    targets = {
        target
        for place in places
        for target in _with_link_targets(place, DEPTH)
        if (root := workspace.root_of(target.parent))
        and READ_ONLY.keys().isdisjoint(target.relative_to(root).parts)
        and workspace.restriction(target, writing=True).decision == "allow"
    }
    if not targets:
        return None
    patterns = tuple(sorted(literal_path(Path(name)) for target in targets for name in workspace.spellings(target)))
    rule = Rule.model_construct(decision="ask", tool=("edit", "write"), path=patterns, reason=REASON)
    return Source(Level.DEFAULT, "the project's hooks", Permissions.model_construct(rule=(rule,)), workspace.root)


def _is_built_in(workspace: Workspace, path: Path) -> bool:
    return workspace.restriction(path, writing=True).level == Level.DEFAULT


def _with_link_targets(place: Path, depth: int) -> Iterator[Path]:
    """Return where `place` and the entries below it lead, whether or not anything is there yet."""
    yield Path(os.path.realpath(place))
    if depth and os.path.isdir(place) and os.access(place, os.R_OK):  # noqa: PTH112 (pathlib's may raise)
        for entry in place.iterdir():
            if entry.is_symlink() or entry.is_dir():
                yield from _with_link_targets(entry, depth - 1)
