"""Listing and searching files with ripgrep, in the sandbox."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import ToolError

RIPGREP = ("rg", "--no-config", "--hidden", "--glob=!.git", "--no-require-git", "--no-messages")
SEARCH = (*RIPGREP, "--null", "--with-filename", "--crlf", "--engine=auto")
LINE_FORMAT = ("--line-number", "--no-heading", "--max-columns=300", "--max-columns-preview")
COUNT = re.compile(r"([^\0]+)\0(\d+)\r?\n")
ROW = re.compile(r"(?m)^([^\0\n]*)\0(\d+)([:-])(.*?)\r?$")
KEY_LIKE = re.compile(r"""[A-Za-z0-9+/]{40}|^[ \t]+(?:[+.] ?)?(?:[bru]?["']|\S+\s*$)""")
"""A line of a private key, or a value on a line of its own. Only the lines around it show whether it is a secret."""
LISTING_SECONDS = 60
UNLIMITED = sys.maxsize // 8


class BadPattern(ToolError):
    pass


@dataclass(frozen=True)
class Row:
    """A line that matches, or one of the lines around it."""

    file: str
    number: int
    is_match: bool
    text: str

    def __str__(self) -> str:
        mark = ":" if self.is_match else "-"
        return f"{self.file}{mark}{self.number}{mark}{self.text}"


async def source_files(sandbox: Sandbox, *options: str) -> set[str]:
    """Return the workspace's files, less those that git ignores. `options` are more of ripgrep's arguments."""
    listing = await sandbox.look([*RIPGREP, "--files", "--null", *options], LISTING_SECONDS, UNLIMITED)
    return set(listing.output.split("\0"))


def path_arguments(context: ToolContext, path: str) -> list[str]:
    """Return the last arguments of a command that looks only at `path`."""
    place = context.workspace.locate(path)
    if context.elsewhere:
        return ["--", path]
    root = context.workspace.root
    return [] if place == root else ["--", str(place.relative_to(root))]


def in_order(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: name.split("/"))


async def counts(context: ToolContext, arguments: Sequence[str]) -> dict[str, int]:
    """Return how many lines match in each file that has any and may be searched, in the order of their paths."""
    found = {name: int(count) for name, count in COUNT.findall(await _output(context, ["--count", *arguments]))}
    # Not every tier of the sandbox hides the files that the rules deny.
    return {name: found[name] for name in in_order(list(found)) if context.may_read(name, "search")}


async def rows(context: ToolContext, options: Sequence[str], files: Sequence[str]) -> list[Row]:
    """Return the matching lines of some files, in the order of the files."""
    if not files:
        return []
    output = await _output(context, [*LINE_FORMAT, "--threads=1", *options, "--", *files])
    found = [Row(name, int(number), mark == ":", text) for name, number, mark, text in ROW.findall(output)]
    for name in {row.file for row in found if KEY_LIKE.search(row.text)}:
        context.workspace.learn_keys(name)
    return found


async def _output(context: ToolContext, arguments: Sequence[str]) -> str:
    result = await context.sandbox.look([*SEARCH, *arguments], context.command_seconds, UNLIMITED)
    if result.status is None:
        raise ToolError("The search took too long. Give a narrower path.")
    if result.status and result.output and "\0" not in result.output:  # An unreadable file alone also gives status 2.
        raise BadPattern(result.output.strip(" \n~").partition("\n\n")[0])
    return result.output
