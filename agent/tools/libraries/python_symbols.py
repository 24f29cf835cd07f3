"""Asking the project's Python about a name. Only it knows what imports, decorators and compiled modules make of one."""

import re
from pathlib import Path

from pydantic import BaseModel, ValidationError

from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import ToolError

PYTHON = "python3"
DOTTED = re.compile(r"(?!.*\b__main__\b)\w+(\.\w+)*")
SECONDS = 30
MOST_CHARACTERS = 1_000_000


class Inspected(BaseModel):
    file: str
    first: int
    last: int
    signature: str
    doc: str
    members: str = ""


async def inspected(context: ToolContext, name: str) -> Inspected | None:
    """Return what Python says of a name, if it can be imported and the rules let Python run unasked.

    Importing runs a library's code, so this happens in the sandbox, with nothing writable and no network.
    """
    if not DOTTED.fullmatch(name) or context.guard.refusal_of_found(PYTHON, is_trusted=False):
        return None
    program = Path(__file__).with_name("inspecting.py").read_bytes()
    try:
        result, _ = await context.sandbox.consult(
            [PYTHON, "-", name], program, SECONDS, MOST_CHARACTERS, {}, read_only=True
        )
        found = Inspected.model_validate_json(result.output.rstrip().rpartition("\n")[2])
    except (ToolError, ValidationError):
        return None
    is_denied = found.file and context.sandbox.workspace.restriction(found.file, tool="find").decision != "allow"
    return None if is_denied else found
