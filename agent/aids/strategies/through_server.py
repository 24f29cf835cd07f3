"""The strategy for a task that names an MCP server. A small model would load no tool, and copy the examples."""

import re
from dataclasses import dataclass, replace

from inhouse.agent.aids.situation import Situation
from inhouse.agent.context import prompts
from inhouse.agent.context.prompts import Briefing
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.retrieval.ranking import best
from inhouse.agent.retrieval.terms import terms
from inhouse.agent.run.strategy import VARIED, Review
from inhouse.agent.run.stuck import REPEATED, StuckDetector
from inhouse.agent.tools.toolset import Toolset
from inhouse.models.profile import Sampling
from inhouse.serving.chat import Message, Reply, Request, Tool

SHOWN = 3
PLAIN = {"type", "title", "description", "properties", "required", "additionalProperties"}
MENTION = r"(?i)\b(?:(?:use|using|with|via|through|ask) (?:the )?{0}(?=[\s,:]|\.?$)|{0} (?:mcp|server|tools?)\b|{0}__)"


def likeliest(task: str, tools: Toolset) -> tuple[Tool, ...]:
    """Return the tools that best fit the task's words, among those of the servers that it asks for."""
    served = {tool.name: tool for tool in (*tools.shown, *tools.deferred) if "__" in tool.name}
    mentions = {name: MENTION.format(re.escape(name.partition("__")[0])) for name in served}
    asked = [name for name in served if re.search(mentions[name], task)]
    if spelt := [name for name in asked if re.search(rf"{re.escape(name)}(?![\w-])", task)]:
        return tuple(pared(served[name], task) for name in spelt)
    rest = re.sub(mentions[asked[0]], " ", task) if asked else ""
    found = best(rest, {name: served[name].description for name in asked}, SHOWN)
    return tuple(pared(served[name], task) for name in found)


def pared(tool: Tool, task: str) -> Tool:
    """Cut a tool down to one sentence, and to the options that the task speaks of.

    Published tools are wordy, and a CPU reads slowly.
    """
    tool = replace(tool, description=re.split(r"(?<=\w\w\.)\s|\n\n", tool.description)[0])
    words = set(terms(task))
    required = tool.parameters.get("required")
    properties = tool.parameters.get("properties")
    if not (required and properties and tool.parameters.keys() <= PLAIN) or "$ref" in str(properties):
        return tool

    def is_wanted(name: str) -> bool:
        takes_a_number = re.search(r"'(?:number|integer)'", str(properties[name])) and re.search(r"\b\d+\b", task)
        return bool(name in required or takes_a_number or words.intersection(terms(name)))

    kept = {name: properties[name] for name in filter(is_wanted, properties)}
    return replace(tool, parameters={**tool.parameters, "properties": kept})


@dataclass(frozen=True)
class ThroughServer:
    situation: Situation
    briefing: Briefing
    sampling: Sampling
    tools: tuple[Tool, ...]

    @property
    def stops_on_pass(self) -> bool:
        return self.situation.failure is not None

    def opening(self) -> tuple[Message, ...]:
        place = f"The project's folder is {self.situation.workspace.root}"
        text = prompts.with_notes(self.briefing, self.situation.profile, place, self.situation.task.text)
        return Message("system", prompts.SYSTEM), Message("user", text)

    def request(self, conversation: ModelView) -> Request:
        last = conversation.messages[-1]
        must_call = last.role == "user" or last.text.startswith("Error: ")
        return Request(
            (),
            self.tools,
            must_call=must_call,
            parallel_calls=False,
            sampling=self.sampling,
            max_tokens=self.situation.profile.reply_tokens,
        )

    def review(self, request: Request, reply: Reply, detector: StuckDetector, failing: bool) -> Review:
        calls = reply.message.calls
        state = self.situation.changes.state()
        objection = reply.fault
        if not objection and any(detector.repeats(call, state) for call in calls):
            objection = REPEATED
        if objection:
            instead = replace(request, sampling=VARIED) if request.must_call else replace(request, allowed=())
            return Review(calls, objection, instead)
        return Review(calls)

    def after_failure(self, verdict: Checked) -> None:
        return None
