"""Listing and searching files with ripgrep, in the sandbox."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import ToolError
from inhouse.hardware.errors import Problem

RIPGREP = ("rg", "--no-config", "--hidden", "--glob=!.git", "--no-require-git", "--no-messages", "--no-ignore-messages")
SEARCH = (*RIPGREP, "--null", "--with-filename", "--crlf", "--engine=auto")
LINE_FORMAT = ("--line-number", "--no-heading", "--max-columns=300", "--max-columns-preview")
COUNT = re.compile(r"([^\0]+)\0(\d+)\r?\n")
ROW = re.compile(r"(?m)^([^\0\n]*)\0(\d+)([:-])(.*?)\r?$")
KEY_LIKE = re.compile(r"""[A-Za-z0-9+/]{40}|^[ \t]+(?:[+.] ?)?(?:[bru]?["']|\S+\s*$)""")
"""A line of a private key, or a value on a line of its own. Only the lines around it show whether it is a secret."""
OS_ERROR = re.compile(r"(?m)^(?:rg: )?([^\0\n]+?): ([^\0\n:]+) \(os error \d+\)\n")
PACKAGE_FOLDERS = {"site-packages", "dist-packages", "node_modules"}
LISTING_SECONDS = 60
KILLED = 128
"""A higher status means that a signal ended ripgrep, so what it has found is not all."""
UNLIMITED = sys.maxsize // 8


class BadPattern(ToolError):
    pass


class IncompleteListing(Problem, ToolError):
    """The files could not all be listed. This fails a call, and keeps a run from starting, since undo needs them."""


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


async def source_files(sandbox: Sandbox, *options: str, outside: bool = False, listing: str = "--files") -> set[str]:
    """Return the workspace's files, less those that git ignores. `options` are more of ripgrep's arguments."""
    command = [*RIPGREP, listing, "--null", *options]
    result, _ = await sandbox.look(command, LISTING_SECONDS, UNLIMITED, outside=outside)
    if result.status is None:
        raise IncompleteListing(
            f"Listing the files took over {LISTING_SECONDS} seconds.",
            "Keep to a smaller folder, or name the large ones in .gitignore.",
        )
    if result.status > KILLED:
        raise IncompleteListing("ripgrep was killed while it listed the files.", "Try again.")
    return set(result.output.split("\0")[:-1])


async def added_source_files(sandbox: Sandbox) -> set[str]:
    """Return the absolute names of the files in the added folders, less those that git ignores."""
    added = sandbox.workspace.added
    return await source_files(sandbox, "--", *map(str, added)) if added else set()


def path_arguments(context: ToolContext, path: str) -> list[str]:
    """Return the last arguments of a command that looks only at `path`."""
    place = context.workspace.locate(path)
    if context.elsewhere:
        return ["--", path]
    return [] if place == context.workspace.root else ["--", context.workspace.name_of(place)]


def in_order(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: name.split("/"))


async def files_at(context: ToolContext, path: str, *options: str) -> tuple[list[str], set[str]]:
    """Return the arguments with which to search at `path`, and the files that they cover.

    What git ignores is covered only in an installed library, or if there is nothing else in a folder that is named.
    """
    place = path_arguments(context, path)
    is_library = bool(place) and not PACKAGE_FOLDERS.isdisjoint(Path(place[-1]).parts)
    is_library = is_library or context.is_manual

    async def listed(*arguments: str) -> set[str]:
        return await source_files(context.sandbox, *arguments, outside=context.is_reference)

    names = set() if is_library else await listed(*options, *place)
    if place and not names and (is_library or not await listed(*place)):
        place.insert(0, "--no-ignore")
        names = await listed(*options, *place)
    return [*options, *place], names


async def counts(
    context: ToolContext, arguments: Sequence[str], *, outside: bool = False
) -> tuple[dict[str, int], dict[str, str]]:
    """Return how many lines match in each file that has any, and the reason for each that could not be opened."""
    output, messages = await _output(context, ["--count", "--messages", *arguments], outside)
    errors = {name.removeprefix("./"): f"it cannot be opened ({why})" for name, why in OS_ERROR.findall(messages)}
    return {name: int(count) for name, count in COUNT.findall(output)}, errors


async def rows(
    context: ToolContext, options: Sequence[str], files: Sequence[str], *, outside: bool = False
) -> list[Row]:
    """Return the matching lines of some files, in the order of the files."""
    if not files:
        return []
    output, _ = await _output(context, [*LINE_FORMAT, "--threads=1", *options, "--", *files], outside)
    return [Row(name, int(number), mark == ":", text) for name, number, mark, text in ROW.findall(output)]


async def _output(context: ToolContext, arguments: Sequence[str], outside: bool) -> tuple[str, str]:
    """Return what ripgrep has found, and its messages. In one stream, a message could end up in a file's name."""
    outside = outside or context.is_reference  # Commands see a package cache at another path, or as links.
    command = [*SEARCH, *arguments]
    result, messages = await context.sandbox.look(command, context.command_seconds, UNLIMITED, outside=outside)
    if result.status is None:
        raise ToolError("The search took too long. Give a narrower path.")
    if result.status > KILLED:
        raise ToolError("The search was cut short. Try again, or give a narrower path.")
    complaint = OS_ERROR.sub("", messages)  # An unreadable file alone also gives status 2.
    if result.status and complaint and not result.output and "No files were searched" not in complaint:
        raise BadPattern(complaint.strip(" \n~").partition("\n\n")[0])
    return result.output, messages
