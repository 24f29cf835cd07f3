import re

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.bench import Bench
from inhouse.agent.workspace import ToolError

RIPGREP = ("rg", "--no-config", "--hidden", "--glob=!.git", "--no-require-git", "--no-messages")
LINE_FORMAT = ("--line-number", "--with-filename", "--no-heading", "--max-columns=300", "--max-columns-preview")
MATCH = re.compile(r".+:\d+:")
LISTING_SECONDS, LISTING_CHARACTERS = 60, 2**24


async def search(bench: Bench, pattern: str, path: str = ".") -> str:
    """Find and count the lines that match a regular expression."""
    place = bench.workspace.locate(path)
    if not place.exists():
        raise ToolError(f"{path} does not exist.")
    where = [] if place == bench.workspace.root else ["--", str(place.relative_to(bench.workspace.root))]
    command = [*RIPGREP, *LINE_FORMAT, "--crlf", "--smart-case", "--sort=path", f"--regexp={pattern}", *where]
    result = await bench.sandbox.run(command, bench.command_seconds, LISTING_CHARACTERS)
    if result.status is None:
        raise ToolError("The search took too long. Give a narrower path.")
    if not result.output:
        return "No line matches."
    if result.status and not MATCH.match(result.output):  # An unreadable file alone also gives status 2.
        raise ToolError(result.output)
    count = result.output.count("\n")
    return result.output.replace("\r\n", "\n") + ("1 line matches." if count == 1 else f"{count} lines match.")


async def source_files(sandbox: Sandbox) -> set[str]:
    """The workspace's files, less those that git ignores."""
    listing = await sandbox.run([*RIPGREP, "--files", "--null"], LISTING_SECONDS, LISTING_CHARACTERS)
    return set(listing.output.split("\0"))
