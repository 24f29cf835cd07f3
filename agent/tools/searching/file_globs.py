"""Choosing files by a glob.

ripgrep's own globs would bring back what git ignores: with one, `**/*` lists all of node_modules.
"""

import os
import re
from collections.abc import Iterable

from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import ToolError

SEPARATOR = re.compile(r",\s*(?![^{]*\})|\s+(?=[*!])")
"""What stands between two globs: a comma outside braces, or whitespace before a wildcard."""
MOST_ALTERNATIVES = 1000


def matching(context: ToolContext, names: Iterable[str], globs: str, path: str) -> list[str]:
    """Return the names that the globs match, from the workspace's root or from `path`.

    A glob without a slash matches at any depth, and one that starts with ! leaves files out.
    """
    from wcmatch import glob

    flags = glob.DOTMATCH | glob.GLOBSTAR | glob.BRACE | glob.MATCHBASE | glob.NEGATE | glob.NEGATEALL
    workspace = context.workspace
    name = path if context.elsewhere else workspace.name_of(workspace.locate(path))
    # Files beyond the workspace's root have absolute names, and no wildcard matches their first slash.
    top = "/" if name.startswith("/") else f"{workspace.root}/"
    folder = glob.escape(os.path.relpath(workspace.root / name, top))
    from_top = {name.removeprefix(top): name for name in names}
    patterns = []
    for written in filter(None, SEPARATOR.split(globs.strip())):
        negation = "!" if written.startswith("!") else ""
        pattern = written.removeprefix("!").removeprefix(top).removeprefix("./")
        if pattern.endswith("/"):
            pattern += "**"
        patterns.append(negation + pattern)
        if "/" in pattern and folder != ".":
            patterns.append(f"{negation}{folder}/{pattern}")
    try:
        return [
            from_top[name] for name in glob.globfilter(list(from_top), patterns, flags=flags, limit=MOST_ALTERNATIVES)
        ]
    except Exception as error:  # wcmatch exports no class for a glob with too many alternatives.
        raise ToolError(f"The glob cannot be used: {error}") from error
