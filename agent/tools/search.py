from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated

from inhouse.agent.permissions.effects import READS_PATH
from inhouse.agent.text.clipping import fitting
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.paths import require_existing
from inhouse.agent.tools.searching import near_misses, ripgrep
from inhouse.agent.tools.searching.ripgrep import RIPGREP as RIPGREP
from inhouse.agent.tools.searching.ripgrep import source_files as source_files
from inhouse.agent.tools.searching.scope import Scope

SHORTEST_ROW = 5
MOST_NAME_CHARACTERS = 200_000
"""How long the names of files on one command line may be together."""
CASES = {None: "--smart-case", True: "--ignore-case", False: "--case-sensitive"}


@tool(READS_PATH, parallel_group="reads", unlisted=("limit", "ignore_case", "file_type", "counts_only"))
async def search(
    tool_context: ToolContext,
    pattern: Annotated[str, "A regular expression. Lower case matches any case."],
    path: Annotated[str, "A file or folder to keep to."] = ".",
    glob: Annotated[str, "Only such files, as in *.py."] = "",
    context: Annotated[int, "Lines to show around each match."] = 0,
    files_only: Annotated[bool, "List only the files."] = False,
    offset: Annotated[int, "Results to skip."] = 0,
    limit: Annotated[int, "The most results to show."] = 0,
    ignore_case: Annotated[bool | None, "Whether any case matches."] = None,
    file_type: Annotated[str, "One of ripgrep's types of file."] = "",
    counts_only: Annotated[bool, "List each file with its number of matching lines."] = False,
) -> str:
    """Find and count matching lines in files and documents. What git ignores is searched only if it is the path."""
    await require_existing(tool_context, path)
    scope = await Scope.of(tool_context, pattern, path, glob, file_type)
    options = [CASES[ignore_case], f"--regexp={pattern}"]
    try:
        counts = await scope.counts(options)
    except ripgrep.BadPattern:  # It may be code, such as `total(`, that was meant as plain text.
        options.append("--fixed-strings")
        if "\n" in pattern or not (counts := await scope.counts(options)):
            raise
    note = scope.note()
    if not counts:
        if glob and not scope.names and not tool_context.plain_results:
            return f"No line matches, since no file matches the glob {glob}."
        advice = "" if tool_context.plain_results else await near_misses.suggestion(scope, pattern)
        return "\n".join(filter(None, ["No line matches.", advice, note]))

    tool_context = replace(tool_context, result_characters=max(0, tool_context.result_characters - len(note)))
    offset = max(0, offset)
    most = max(1, tool_context.result_characters // SHORTEST_ROW)
    most = min(limit, most) if limit > 0 else most
    total = sum(counts.values())
    summary = "1 line matches" if total == 1 else f"{total} lines match"
    if files_only or counts_only:
        results = [f"{name}:{number}" if counts_only else name for name, number in counts.items()]
        page = _page(tool_context, results[offset : offset + most], offset, len(counts))
        return f"{page}{summary} in {len(counts)} {'file' if len(counts) == 1 else 'files'}.\n{note}".rstrip()
    results = await _matches(scope, options, counts, max(0, context), range(offset, offset + most))
    return f"{_page(tool_context, results, offset, total)}{summary}.\n{note}".rstrip()


async def _matches(
    scope: Scope, options: Sequence[str], counts: Mapping[str, int], around: int, wanted: range
) -> list[str]:
    """Return the matches with the `wanted` numbers, as far as they could fit, each with the lines around it."""
    files = []
    passed = 0
    skipped = 0
    room = min(scope.context.result_characters, MOST_NAME_CHARACTERS)
    for name, count in counts.items():
        if passed >= wanted.stop or room < 0:
            break
        passed += count
        if passed <= wanted.start:
            skipped = passed
        else:
            files.append(name)
            room -= len(name)
    found = await scope.rows([f"--context={around}", f"--max-count={wanted.stop - skipped}", *options], files)
    results: list[list[ripgrep.Row]] = []
    waiting: list[ripgrep.Row] = []
    last_match = None
    for row in found:
        if row.is_match:
            results.append([*waiting, row])
            waiting = []
            last_match = row
        elif last_match and last_match.file == row.file and row.number <= last_match.number + around:
            results[-1].append(row)
        else:
            waiting.append(row)
    return ["\n".join(map(str, rows)) for rows in results[wanted.start - skipped : wanted.stop - skipped]]


def _page(context: ToolContext, results: Sequence[str], offset: int, total: int) -> str:
    """Return the results that fit, and how to get the others. `offset` of the `total` come before them."""
    if not results:
        return "[The offset is past the last result.]\n" if offset >= total else "[They are in binary data.]\n"
    shown = results[: fitting(results, context.result_characters)]
    text = "".join(f"{result}\n" for result in shown)
    end = offset + len(shown)
    if end < total:
        paging = "" if context.plain_results else f", or set offset to {end}"
        text += f"[{total - end} more. Narrow the search{paging}.]\n"
    return text
