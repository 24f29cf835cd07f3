"""The file that a model means by a path, when it does not spell that exactly."""

import contextlib
import difflib
import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from inhouse.agent.permissions.effects import Effects
from inhouse.agent.sandbox.activation import as_lent
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.editing.typography import plain
from inhouse.agent.tools.searching.ripgrep import source_files
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.serving.chat import Call

STRAY_SPACE = re.compile(r"(?<=[^\x00-\u02ff]) +| +(?=[^\x00-\u02ff])|(?<=\.) +| +(?=\.)")
"""Models put spaces beside Chinese or Japanese characters, and around a name's dot."""
SUGGESTED = 3
COMPARED_NAMES = 20_000


def with_real_path(workspace: Workspace, call: Call, effects: Effects) -> Call:
    """Return a file tool's call with its path as the file really spells it, for hooks and rules to judge."""
    path = call.arguments.get("path")
    if not (effects.opens_path and isinstance(path, str)):
        return call
    if path.startswith("~/"):
        path = os.path.expanduser(path)
    for top in (workspace.root, *([workspace.stand_in.origin] if workspace.stand_in else [])):
        if PurePosixPath(path).is_relative_to(top):
            path = str(PurePosixPath(path).relative_to(top))
    if not effects.writes_path and (lent := as_lent(workspace, workspace.root / path)) != workspace.root / path:
        path = str(lent)  # On the host, a worktree's folders of packages are empty.
    # A new "myfile" beside "my file" may be meant, so `write` does not take one for the other.
    path = _respelt(workspace, path, _without_stray_spaces if "content" in call.arguments else _without_spaces)
    return replace(call, arguments={**call.arguments, "path": path})


def refuse_twin(workspace: Workspace, path: str) -> None:
    """Raise ToolError if a new file or its folder would differ from an existing one only by spaces."""
    twin = _respelt(workspace, path, _without_spaces)
    if twin != path:
        raise ToolError(f"That differs only by spaces from {twin}. Use that path, or make the new one with bash.")


async def require_existing(context: ToolContext, path: str) -> None:
    """Raise ToolError, with the nearest real paths, if nothing is at `path`."""
    if context.workspace.locate(path).exists():
        return
    near = [] if context.plain_results or context.elsewhere else await _near_paths(context, path)
    advice = f" Did you mean {' or '.join(near)}?" if near else ""
    raise ToolError(f"{path} does not exist.{advice}")


async def _near_paths(context: ToolContext, path: str) -> list[str]:
    """Return the files with the same name or stem, or else those with a similar path."""
    names = sorted(await source_files(context.sandbox))
    wanted = PurePosixPath(path.lower())
    alike = [name for name in names if wanted.stem in name.lower()]
    same_name = [name for name in alike if PurePosixPath(name.lower()).name == wanted.name]
    same_stem = [name for name in alike if PurePosixPath(name.lower()).stem == wanted.stem]
    if same_name or same_stem:
        near = difflib.get_close_matches(path, (same_name or same_stem)[:COMPARED_NAMES], SUGGESTED, cutoff=0)
    else:
        near = difflib.get_close_matches(path, names[:COMPARED_NAMES], SUGGESTED, cutoff=0.8)
    return [name for name in near if context.workspace.may_read(name)]


def _respelt(workspace: Workspace, path: str, key: Callable[[str], str]) -> str:
    """Replace each part of a path that does not exist with the one entry of its folder that has the same key."""
    found = Path()
    with contextlib.suppress(ToolError, OSError, ValueError):
        for part in PurePosixPath(path).parts:
            if not os.path.lexists(workspace.root / found / part) and (workspace.root / found).is_dir():
                entries = workspace.resolve(str(found)).iterdir()
                twins = [entry.name for entry in entries if key(entry.name) == key(part)]
                part = twins[0] if len(twins) == 1 else part
            found /= part
        if found != Path(path):
            return str(found)
    return path


def _without_stray_spaces(name: str) -> str:
    return STRAY_SPACE.sub("", plain(unicodedata.normalize("NFKC", name)).strip())


def _without_spaces(name: str) -> str:
    return "".join(_without_stray_spaces(name).split())
