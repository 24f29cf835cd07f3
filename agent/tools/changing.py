"""What edit and write share."""

import contextlib
from collections.abc import Callable

from inhouse.agent.tools.bench import Bench
from inhouse.agent.tools.syntax import new_error
from inhouse.agent.workspace import ToolError


def change(bench: Bench, path: str, before: str | None, changed: Callable[[], str]) -> str:
    """Write the changed text, unless the model's knowledge of the file is stale. Gives a warning, if one is due."""
    place = bench.workspace.locate(path, writing=True)
    if before is not None and bench.seen.get(place, hash(before)) != hash(before):
        raise ToolError(f"{path} has changed since you read it. Read it again first.")
    bench.workspace.write(path, after := changed())
    with contextlib.suppress(ToolError):  # It may have become binary or huge.
        bench.seen[place] = hash(bench.workspace.read(path))
    error = new_error(path, before, after)
    return error and f" It now has an error: {error}"
