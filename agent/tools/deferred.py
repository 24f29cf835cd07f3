"""Plugins beyond a small budget are only named, and the model loads their schemas by searching.

A schema arrives as a result, at the end of the prompt, and widens only the grammar. So the cached prefix holds.
"""

import itertools
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from inhouse.agent.retrieval.ranking import best
from inhouse.agent.text.clipping import BYTES_PER_TOKEN, clip, tokens_in
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import Plugin
from inhouse.serving.chat import Message, Tool

if TYPE_CHECKING:
    from inhouse.agent.task import TaskSpec

LOADER = "load_tools"
ABOUT = "Load more tools by their names or by what they do. You can then call them. There are: "
QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
LOADER_TOKENS, WRAPPING_TOKENS = 150, 20
"""What the loader takes without its list of names, and what a template adds to each tool."""
AT_ONCE, HINTS = 4, 30
DEFINED = re.compile(r'(?m)^\{"name": "([^"]+)", "description"')


@dataclass(frozen=True)
class Deferred:
    tools: tuple[Tool, ...] = ()
    named: frozenset[str] = frozenset()
    """Those that the prompt names and a grammar can guide. A model that calls one unloaded must not be masked."""

    def usable(self, messages: Iterable[Message]) -> tuple[Tool, ...]:
        """Told from the conversation alone, so that it is right after a compaction, a resume or an earlier turn."""
        names = set(self.named)
        for message in messages if self.tools else ():
            names.update(DEFINED.findall(message.text), (call.name for call in message.calls))
        return tuple(tool for tool in self.tools if tool.name in names)

    def explained(self, fault: str, usable: Collection[Tool]) -> str:
        """A model without a grammar may call a tool of which it has seen only the name."""
        early = next((tool.name for tool in self.tools if repr(tool.name) in fault and tool not in usable), None)
        return f"{early} is not loaded yet. Call {LOADER} with that name first." if early else fault


def offer(job: "TaskSpec", bench: ToolContext, budget: int, *, constrained: bool) -> tuple["TaskSpec", ToolContext]:
    """Give the job the bench's plugins. Those that are not pinned add about `budget` tokens to its prompt at most."""
    pinned = [plugin.tool for plugin in bench.plugins.values() if plugin.pinned]
    tools = [plugin.tool for plugin in bench.plugins.values() if not plugin.pinned]
    if sum(tokens_in(definition(tool)) + WRAPPING_TOKENS for tool in tools) <= budget:
        return replace(job, tools=(*job.tools, *pinned, *tools)), bench
    text, named = listing([tool.name for tool in tools], (budget - LOADER_TOKENS) * BYTES_PER_TOKEN)
    loader = Plugin(Tool(LOADER, ABOUT + text, QUERY), _load, reads_only=True, pinned=True)
    deferred = Deferred(tuple(tools), frozenset(named if constrained else ()))
    job = replace(job, tools=(*job.tools, *pinned, loader.tool), deferred=deferred)
    return job, replace(bench, plugins={**bench.plugins, LOADER: loader})


def definition(tool: Tool) -> str:
    fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return json.dumps(fields, ensure_ascii=False)


def listing(names: Sequence[str], characters: int) -> tuple[str, list[str]]:
    """Every server that there is room for, then a tool of each in turn. Also gives the names that it spells out."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault("".join(name.partition("__")[:2]) if "__" in name else name, []).append(name)
    in_turn = [name for row in itertools.zip_longest(*groups.values()) for name in row if name]
    shown = list[str]()
    while len(_listed(groups, shown)) > characters and len(groups) > 1:
        groups.popitem()
    kept = {name for group in groups.values() for name in group}
    for name in filter(kept.__contains__, in_turn):
        if len(_listed(groups, [*shown, name])) > characters:
            break
        shown.append(name)
    return _listed(groups, shown) + " and more" * (len(kept) < len(names)), shown


def _listed(groups: Mapping[str, Sequence[str]], shown: Collection[str]) -> str:
    def one(prefix: str, names: Sequence[str]) -> str:
        ends = [name.removeprefix(prefix) for name in names if name in shown]
        more = [f"+{len(names) - len(ends)}"] * (len(ends) < len(names))
        return prefix if prefix in names else f"{prefix}{{{','.join(ends + more)}}}"

    return " ".join(itertools.starmap(one, groups.items()))


def matching(query: str, tools: Sequence[Tool]) -> list[Tool]:
    """Those that the query names in full, or else the best by their words."""
    by_name = {tool.name: tool for tool in tools}
    names = [word for word in dict.fromkeys(re.findall(r"[\w-]+", query)) if word in by_name]
    texts = {tool.name: f"{tool.description} {' '.join(tool.parameters.get('properties', ()))}" for tool in tools}
    return [by_name[name] for name in names or best(query, texts, HINTS)]


async def _load(bench: ToolContext, arguments: Mapping[str, Any]) -> str:
    tools = [plugin.tool for plugin in bench.plugins.values() if not plugin.pinned]
    if not (found := matching(arguments["query"], tools)):
        names, _ = listing([tool.name for tool in tools], bench.result_characters // 2)
        return f"No tool matches. Try other words, or one of these names: {names}"
    room, lines = bench.result_characters, list[str]()
    for tool in found[:AT_ONCE]:
        line = definition(replace(tool, description=clip(tool.description, bench.result_characters // 4)))
        if (room := room - len(line)) < 0 and lines:
            break
        lines.append(line)
    rest = ", ".join(tool.name for tool in found[len(lines) :])
    return "\n".join(["You can now call:", *lines, *[f"Not loaded, but close: {rest}"] * (0 < len(rest) < room)])
