import functools
import re
import sys

from inhouse.agent.permissions.effects import READS_PATH
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.workspace.files import ToolError

RIPGREP = ("rg", "--no-config", "--hidden", "--glob=!.git", "--no-require-git", "--no-messages")
LINE_FORMAT = ("--line-number", "--with-filename", "--no-heading", "--max-columns=300", "--max-columns-preview")
MATCH = re.compile(r"(?m)^([^\0\n]*)\0(.*\n)")
KEY_LIKE = re.compile(r"""[A-Za-z0-9+/]{40}|^\d+:[ \t]+(?:[+.] ?)?(?:[bru]?["']|\S+\s*$)""")
"""A line of a private key, or a value on a line of its own. Only the lines around it show whether it is a secret."""
LISTING_SECONDS = 60
LISTING_CHARACTERS = 2**24


@tool(READS_PATH, parallel_group="reads")
async def search(context: ToolContext, pattern: str, path: str = ".") -> str:
    """Find and count the lines that match a regular expression."""
    place = context.workspace.locate(path)
    if not place.exists():
        raise ToolError(f"{path} does not exist.")
    where = [] if place == context.workspace.root else ["--", str(place.relative_to(context.workspace.root))]
    command = [*RIPGREP, *LINE_FORMAT, "--null", "--crlf", "--smart-case", "--sort=path", f"--regexp={pattern}", *where]
    result = await context.sandbox.look(command, context.command_seconds, LISTING_CHARACTERS)
    if result.status is None:
        raise ToolError("The search took too long. Give a narrower path.")
    if result.status and result.output and "\0" not in result.output:  # An unreadable file alone also gives status 2.
        raise ToolError(result.output)
    is_open = functools.cache(lambda name: context.workspace.may_read(name, "search"))  # Not every tier hides the rest.
    found = MATCH.findall(result.output) if "\0" in result.output else []
    lines = [f"{name}:{rest}" for name, rest in found if is_open(name)]
    if not lines:
        return result.output if result.output and not found else "No line matches."
    for name in {name for name, rest in found if KEY_LIKE.search(rest)}:
        context.workspace.learn_keys(name)
    count = "1 line matches." if len(lines) == 1 else f"{len(lines)} lines match."
    return "".join(lines).replace("\r\n", "\n") + count


async def source_files(sandbox: Sandbox) -> set[str]:
    """Return the workspace's files, less those that git ignores."""
    listing = await sandbox.look([*RIPGREP, "--files", "--null"], LISTING_SECONDS, sys.maxsize // 8)
    return set(listing.output.split("\0"))
