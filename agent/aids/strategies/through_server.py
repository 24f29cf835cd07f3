"""The tactic for a task that names an MCP server. A weak model would load no tool, and copy the examples."""

import re
from dataclasses import dataclass, replace

from inhouse.agent.aids.situation import Situation
from inhouse.agent.context import prompts
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.retrieval.ranking import best
from inhouse.agent.retrieval.terms import terms
from inhouse.agent.run.limits import REPEATED, StuckDetector
from inhouse.agent.run.strategy import VARIED, Review
from inhouse.agent.task import TaskSpec
from inhouse.models.profile import Sampling
from inhouse.serving.chat import Message, Reply, Request, Tool

SHOWN = 3
PLAIN = {"type", "title", "description", "properties", "required", "additionalProperties"}
MENTION = r"(?i)\b(?:(?:use|using|with|via|through|ask) (?:the )?{0}(?=[\s,:]|\.?$)|{0} (?:mcp|server|tools?)\b|{0}__)"


def likeliest(job: TaskSpec) -> tuple[Tool, ...]:
    """Of the tools of the servers that the task asks for, by their words."""
    served = {tool.name: tool for tool in (*job.tools, *job.deferred.tools) if "__" in tool.name}
    mentions = {name: MENTION.format(re.escape(name.partition("__")[0])) for name in served}
    asked = [name for name in served if re.search(mentions[name], job.task)]
    if spelt := [name for name in asked if re.search(rf"{re.escape(name)}(?![\w-])", job.task)]:
        return tuple(pared(served[name], job.task) for name in spelt)
    rest = re.sub(mentions[asked[0]], " ", job.task) if asked else ""
    found = best(rest, {name: served[name].description for name in asked}, SHOWN)
    return tuple(pared(served[name], job.task) for name in found)


def pared(tool: Tool, task: str) -> Tool:
    """Published tools are wordy, and a CPU reads slowly. So: one sentence, and no option that the task is silent on."""
    tool, words = replace(tool, description=re.split(r"(?<=\w\w\.)\s|\n\n", tool.description)[0]), set(terms(task))
    required, properties = tool.parameters.get("required"), tool.parameters.get("properties")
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
    sampling: Sampling
    tools: tuple[Tool, ...]

    @property
    def stops_on_pass(self) -> bool:
        return self.situation.failure is not None

    def opening(self) -> tuple[Message, ...]:
        job, place = self.situation.job, f"The project's folder is {self.situation.workspace.root}"
        return Message("system", prompts.SYSTEM), Message("user", prompts.with_notes(job, place, job.task))

    def request(self, conversation: ModelView) -> Request:
        last, tokens = conversation.messages[-1], self.situation.job.profile.reply_tokens
        must_call = last.role == "user" or last.text.startswith("Error: ")
        return Request((), self.tools, None, must_call, False, self.sampling, tokens)

    def review(self, request: Request, reply: Reply, circles: StuckDetector, failing: bool) -> Review:
        calls, state = reply.message.calls, self.situation.changes.state()
        if objection := reply.fault or REPEATED * any(circles.repeats(call, state) for call in calls):
            instead = replace(request, sampling=VARIED) if request.must_call else replace(request, allowed=())
            return Review(calls, objection, instead)
        return Review(calls)

    def after_failure(self, verdict: Checked) -> None:
        return None
