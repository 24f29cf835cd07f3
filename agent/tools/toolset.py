"""The tools of one run. Those beyond a small budget are only named, and the model loads their schemas by searching.

A schema arrives as a result, at the end of the prompt, and widens only the grammar. So the cached prefix holds.
"""

import functools
import itertools
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from inhouse.agent.permissions.effects import READS
from inhouse.agent.retrieval.ranking import best
from inhouse.agent.text.clipping import BYTES_PER_TOKEN, clip, tokens_in
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolDefinition
from inhouse.serving.chat import Call, Message, Tool

LOADER = "load_tools"
ABOUT = "Load more tools by their names or by what they do. You can then call them. There are: "
QUERY = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "Names or words."}},
    "required": ["query"],
}
LOADER_TOKENS = 150
"""How many tokens the loader takes without its list of names."""
WRAPPING_TOKENS = 20
"""How many tokens a template adds to each tool."""
LOADED_AT_ONCE = 4
MOST_MATCHES = 30
DEFINED = re.compile(r'(?m)^\{"name": "([^"]+)", "description"')


@dataclass(frozen=True)
class Toolset:
    by_name: Mapping[str, ToolDefinition]
    shown: tuple[Tool, ...] = ()
    """The schemas that the prompt has."""
    deferred: tuple[Tool, ...] = ()
    """The schemas that the model has to load."""
    named: frozenset[str] = frozenset()
    """The deferred tools that the prompt names. A grammar allows these unloaded, or it would bend the call."""

    def loaded(self, messages: Iterable[Message]) -> tuple[Tool, ...]:
        """Return the deferred tools that the model may call by now.

        That is told from the conversation alone, so it is right after a compaction, a resume or an earlier turn.
        """
        if not self.deferred:
            return ()
        names = set(self.named)
        for message in messages:
            names.update(DEFINED.findall(message.text))
            names.update(call.name for call in message.calls)
        return tuple(tool for tool in self.deferred if tool.name in names)

    def explained(self, fault: str, usable: Collection[Tool]) -> str:
        """Reword the fault of a reply that called a tool without loading it, as a model without a grammar may."""
        for tool in self.deferred:
            if repr(tool.name) in fault and tool not in usable:
                return f"{tool.name} is not loaded yet. Call {LOADER} with that name first."
        return fault


def toolset_of(tools: Iterable[ToolDefinition], budget: int, *, constrained: bool) -> Toolset:
    """Arrange a run's tools so that the deferrable ones add at most about `budget` tokens to its prompt.

    Of two tools with one name, the later is used.
    """
    by_name = {tool.name: tool for tool in tools}
    fixed = tuple(tool.schema for tool in by_name.values() if not tool.is_deferrable)
    deferrable = tuple(tool.schema for tool in by_name.values() if tool.is_deferrable)
    if sum(tokens_in(as_json(tool)) + WRAPPING_TOKENS for tool in deferrable) <= budget:
        return Toolset(by_name, fixed + deferrable)
    text, named = listing([tool.name for tool in deferrable], (budget - LOADER_TOKENS) * BYTES_PER_TOKEN)
    schema = Tool(LOADER, ABOUT + text, QUERY)
    by_name[LOADER] = ToolDefinition(
        schema, READS, functools.partial(_load, deferrable), parallel_group="reads", in_subagents=False
    )
    return Toolset(by_name, (*fixed, schema), deferrable, frozenset(named if constrained else ()))


def as_json(tool: Tool) -> str:
    fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return json.dumps(fields, ensure_ascii=False)


def listing(names: Sequence[str], characters: int) -> tuple[str, list[str]]:
    """List every server that there is room for, then a tool of each in turn. Return that and the tools it names."""
    groups: dict[str, list[str]] = {}
    for name in names:
        server, separator, _ = name.partition("__")
        groups.setdefault(server + separator, []).append(name)
    in_turn = [name for row in itertools.zip_longest(*groups.values()) for name in row if name]
    shown = list[str]()
    while len(_listed(groups, shown)) > characters and len(groups) > 1:
        groups.popitem()
    kept = {name for group in groups.values() for name in group}
    for name in in_turn:
        if name not in kept:
            continue
        if len(_listed(groups, [*shown, name])) > characters:
            break
        shown.append(name)
    text = _listed(groups, shown)
    if len(kept) < len(names):
        text += " and more"
    return text, shown


def _listed(groups: Mapping[str, Sequence[str]], shown: Collection[str]) -> str:
    """Write each server's tools as in `server__{first,second,+3}`."""
    entries = []
    for prefix, names in groups.items():
        if prefix in names:  # It is a tool that belongs to no server.
            entries.append(prefix)
            continue
        ends = [name.removeprefix(prefix) for name in names if name in shown]
        if len(ends) < len(names):
            ends.append(f"+{len(names) - len(ends)}")
        entries.append(prefix + "{" + ",".join(ends) + "}")
    return " ".join(entries)


def _matching(query: str, tools: Sequence[Tool]) -> list[Tool]:
    """Return the tools that the query names in full, or else the best by their words."""
    by_name = {tool.name: tool for tool in tools}
    names = [word for word in dict.fromkeys(re.findall(r"[\w-]+", query)) if word in by_name]
    texts = {tool.name: f"{tool.description} {' '.join(tool.parameters.get('properties', ()))}" for tool in tools}
    return [by_name[name] for name in names or best(query, texts, MOST_MATCHES)]


async def _load(tools: Sequence[Tool], context: ToolContext, call: Call) -> str:
    found = _matching(call.arguments["query"], tools)
    if not found:
        names, _ = listing([tool.name for tool in tools], context.result_characters // 2)
        return f"No tool matches. Try other words, or one of these names: {names}"
    room = context.result_characters
    lines = list[str]()
    for tool in found[:LOADED_AT_ONCE]:
        line = as_json(replace(tool, description=clip(tool.description, context.result_characters // 4)))
        room -= len(line)
        if room < 0 and lines:
            break
        lines.append(line)
    rest = ", ".join(tool.name for tool in found[len(lines) :])
    if 0 < len(rest) < room:
        lines.append(f"Not loaded, but close: {rest}")
    return "\n".join(["You can now call:", *lines])
