"""Sub-agents as they are defined, and the narrower job that each gets."""

from collections.abc import Sequence
from dataclasses import replace

from inhouse.agent import tools
from inhouse.agent.extensions.documents import Definition
from inhouse.agent.extensions.loaded import ParentRun
from inhouse.agent.extensions.skills import listing
from inhouse.agent.rules import tool_names
from inhouse.agent.run.limits import share
from inhouse.agent.task import TaskSpec
from inhouse.agent.tools.deferred import LOADER
from inhouse.models.profile import Aid, Extra, Profile
from inhouse.serving.chat import Tool

BUILT_IN = (
    Definition("explore", "Only reads, to find and explain things.", "", {"tools": "read search find recall skill"}),
    Definition("general", "Has your tools, and can change files.", "", {}),
)
ABOUT = (
    "Hand work to a sub-agent, which sees only your prompt and returns only its report. "
    "Several calls in one reply run side by side. "
)
REPORT = "You work for another agent, which will see only your last reply. Put all that it needs there, in brief."
LISTING_BYTES = 900
THE_PARENTS = {"ask", "replan", "remember", LOADER}


def tool_for(definitions: Sequence[Definition]) -> Tool:
    properties = {"agent": {"type": "string"}, "prompt": {"type": "string"}}
    parameters = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    return Tool(tools.TASK, ABOUT + listing(definitions, LISTING_BYTES), parameters)


def names_for(definition: Definition, outer: ParentRun, *, may_delegate: bool) -> list[str]:
    """Never a tool that the parent lacks."""
    wanted, barred = definition.words("tools") or ["*"], definition.words("disallowedTools")
    only_looks = outer.only_looks or definition.fields.get("permissionMode") == "plan"

    def is_given(name: str) -> bool:
        like = "bash" if name in ("script", "poll") else name
        if name in THE_PARENTS or (name == tools.TASK and not may_delegate):
            return False
        if only_looks and not tools.is_harmless(outer.caller.bench, name):
            return False
        # A narrowed tool such as Bash(git diff *) is not given: that would take a rule.
        is_barred = any(
            tool_names.is_named(each, pattern.partition("(")[0]) for pattern in barred for each in {name, like}
        )
        return not is_barred and any(tool_names.is_named(like, pattern) for pattern in wanted)

    return list(filter(is_given, outer.caller.offered))


def job_for(
    definition: Definition, outer: ParentRun, prompt: str, profile: Profile, names: Sequence[str], peers: int
) -> TaskSpec:
    """It has the built-in tools among `names`. The parent keeps a share of the budget as large as each peer's."""
    parent, bench = outer.job, outer.caller.bench
    has_all = all(tool.name in names for tool in tools.TOOLS)  # The other aids call tools of their own accord.
    aids = profile.aids if has_all else profile.aids & {Aid.ANSWER, Aid.BRIEF}
    return TaskSpec(
        prompt,
        None,
        parent.check_seconds,
        share(parent.limits, outer.caller.events, outer.seconds_left, peers + 1),
        replace(profile, aids=aids, attempts=1, extras=profile.extras & {Extra.NOTES}),
        tools=tuple(tool for tool in parent.tools if tool.name in names and tool.name not in bench.plugins),
        role="\n\n".join(filter(None, [definition.body[: bench.result_characters], REPORT])),
        instructions=parent.instructions,
    )
