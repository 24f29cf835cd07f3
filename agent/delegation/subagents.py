"""Sub-agents as they are defined, and the part of its parent's tools and profile that each gets."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from inhouse.agent.extensions.documents import Definition
from inhouse.agent.rules import tool_names
from inhouse.agent.tools import builtin
from inhouse.agent.tools.definition import ToolDefinition
from inhouse.agent.tools.read_only import read_only_form
from inhouse.models.profile import Aid, Extra, Profile

BUILT_IN = (
    Definition(
        "explore",
        "Only reads, to find and explain things.",
        "",
        {"tools": "read search glob find recall skill bash", "permissionMode": "plan"},
    ),
    Definition("general", "Has your tools, and can change files.", "", {}),
)
REPORT = "You work for another agent, which will see only your last reply. Put all that it needs there, in brief."


def tools_for(definition: Definition, tools: Iterable[ToolDefinition], *, is_planning: bool) -> list[ToolDefinition]:
    """Return those of the parent's tools that the sub-agent gets. It never gets one that the parent lacks."""
    wanted = definition.words("tools") or ["*"]
    # A narrowed tool such as Bash(git diff *) is never given, and is barred whole. To narrow one takes a rule.
    barred = [pattern.partition("(")[0] for pattern in definition.words("disallowedTools")]
    only_looks = is_planning or definition.fields.get("permissionMode") == "plan"

    def is_given(tool: ToolDefinition) -> bool:
        if not tool.in_subagents or (only_looks and not tool.is_harmless):
            return False
        granting_name = tool.comes_with or tool.name
        if any(tool_names.is_named(name, pattern) for pattern in barred for name in (tool.name, granting_name)):
            return False
        return any(tool_names.is_named(granting_name, pattern) for pattern in wanted)

    return list(filter(is_given, map(read_only_form, tools) if only_looks else tools))


def profile_for(profile: Profile, names: Collection[str]) -> Profile:
    """Return the profile of a sub-agent that has the tools with these names."""
    has_basic_tools = all(tool.name in names for tool in builtin.offered())
    if not has_basic_tools:  # The other aids call tools of their own accord.
        profile = profile.with_aids(profile.aids & {Aid.ANSWER, Aid.BRIEF})
    return replace(profile, attempts=1, extras=profile.extras & {Extra.NOTES})


def role_of(definition: Definition, characters: int) -> str:
    """Return what the sub-agent is told of itself."""
    return "\n\n".join(filter(None, [definition.body[:characters], REPORT]))
