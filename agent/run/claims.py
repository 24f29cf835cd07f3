"""Holding the model's last reply against the record. Saying that a file has changed does not change it.

The model states under a schema what it was asked for, which works in any language. It is asked only where the record
or the reply leaves a doubt, so a brief word on work that shows in the files costs no request, nor does a greeting.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from inhouse.agent.context import progress, prompts
from inhouse.agent.events import AttemptStarted, Event, Noticed, ToolFinished
from inhouse.agent.run.client import ModelClient
from inhouse.agent.run.spec import RunSpec
from inhouse.agent.text.clipping import one_line
from inhouse.agent.text.file_names import PATH, named
from inhouse.agent.text.listing import listed
from inhouse.agent.text.quoting import without_code_blocks
from inhouse.agent.tools.bash import EXIT_STATUS
from inhouse.agent.verification.intent import ASKS_FOR_WORK
from inhouse.agent.workspace.changes import Changes
from inhouse.serving.chat import Request, Schema

CHANCES = 2
"""How often in an attempt the model is told of a doubt. The next one ends the attempt."""
GOALS = ("change_files", "get_answer", "run_command", "chat")
STATUSES = ("done", "unable", "in_progress")
QUOTED_CHARACTERS = 300
SMALL_TALK_CHARACTERS = 40
TECHNICAL = re.compile(r"[\d`/{<]|\w[._]\w")
"""A sign of a number, a path, a name in code or a call, which small talk does not have."""
CLAIM = re.compile(
    r"(?i)\b(I|I've|been|have|now|was|were)( \w+ly| now| also)? "
    r"(added|changed|created|deleted|edited|fixed|moved|removed|renamed|replaced|set|updated|written|wrote)\b"
)
"""How a change is claimed in English. It decides only where an endpoint gives no statement."""
FILE_NAME = re.compile(r"(?!/|\.\./).*\.[a-z]\w+")
"""A word that may name a file in the project, though it need not exist."""
NEGATION = re.compile(r"(?i)\b(no|not|cannot|unable|failed)\b|n['\u2019]t\b")


@dataclass(frozen=True)
class Doubt:
    notice: str
    """What the model is told."""
    reason: str
    """Why the run is not done, if the model does not remove the doubt."""


NOTHING_CHANGED = Doubt(prompts.NOTHING_CHANGED, "The task asks for a change, and no file has changed.")
NOTHING_RUN = Doubt(prompts.NOTHING_RUN, "The task asks for a command, and none has been run.")
NOTHING_READ = Doubt(prompts.NOTHING_READ, "The model answered without looking at anything.")
NOT_FINISHED = Doubt(prompts.NOT_FINISHED, "The model says that it has more to do, and makes no call.")
ADMITTED = Doubt("", "The model says that it could not do the task.")


def broken_syntax(paths: Sequence[str]) -> Doubt | None:
    if not paths:
        return None
    names = listed(paths)
    return Doubt(prompts.SYNTAX_BROKEN.format(names), f"The changes leave a syntax error in {names}.")


@dataclass
class Claims:
    spec: RunSpec
    changes: Changes
    client: ModelClient
    events: Sequence[Event]
    _goals: dict[str, str | None] = field(default_factory=dict)
    """The model's goal for each wording of the task. It is asked once, since its own later words would sway it."""

    async def doubt(self, request: Request, answer: str) -> Doubt | None:
        """Return what the record fails to bear out, now that the model has answered `request` without a call."""
        if not self._may_ask(request, answer):
            return None
        if not self.changes.has_effect:
            return None if not self._results and self._is_small_talk(answer) else await self._unmet(request, answer)
        return await self._unmade_changes(request, answer)

    async def doubt_after_pass(self, request: Request, answer: str) -> Doubt | None:
        """Return what is still amiss with changes that no test objects to, as when only half of a task is done."""
        if not (self._may_ask(request, answer) and self.changes.has_effect):
            return None
        is_brief = len(answer) <= SMALL_TALK_CHARACTERS and answer.isascii() and not NEGATION.search(answer)
        went_well = not any(last.error for last in self._results[-1:]) and self.changes.has_effect_on_sources
        if is_brief and (went_well or self.spec.task.check):
            return None
        return {"unable": ADMITTED, "in_progress": NOT_FINISHED}.get(await self._status(request))

    def is_final(self, doubt: Doubt) -> bool:
        """Say whether the doubt ends the attempt."""
        return doubt is ADMITTED or self._doubts_told >= CHANCES

    def _may_ask(self, request: Request, answer: str) -> bool:
        return bool(answer and request.tools and self.spec.actor.profile.states_its_work and not self.spec.subagent)

    async def _unmet(self, request: Request, answer: str) -> Doubt | None:
        """Ask what the task is for, and compare that with what was done, which is no change to any file."""
        task = "\nThen I added: ".join(one_line(text, QUOTED_CHARACTERS) for text in self._requests)
        goal = self._goals.get(task) or await self._choice(request, prompts.WHAT_WAS_ASKED.format(task), "goal", GOALS)
        self._goals[task] = goal
        if goal is None:
            return NOTHING_CHANGED if self._seems_to_claim(answer) else None
        doubt = None
        if goal == "change_files" and not self._has_acted_elsewhere:
            doubt = NOTHING_CHANGED
        elif goal == "run_command" and all(map(_was_refused, self._results)):
            doubt = NOTHING_RUN
        elif goal == "get_answer" and not self._has_looked:
            doubt = NOTHING_READ
        return ADMITTED if doubt and self._results and await self._status(request) == "unable" else doubt

    async def _status(self, request: Request) -> str:
        return await self._choice(request, prompts.HOW_IT_ENDED, "status", STATUSES) or "done"

    async def _choice(self, request: Request, question: str, key: str, choices: Sequence[str]) -> str | None:
        statement = await self.client.ask_aside(question, _object(**{key: {"enum": list(choices)}}), request)
        return str(statement[key]) if statement else None

    async def _unmade_changes(self, request: Request, answer: str) -> Doubt | None:
        """Ask about the files that the reply names, or that an edit missed, and that have not changed."""
        suspects = {*named(answer, self.changes.originals), *self._missed}
        if not self._has_acted_elsewhere:
            suspects.update(word.removeprefix("./") for word in PATH.findall(answer) if FILE_NAME.fullmatch(word))
        touched = {name.rpartition("/")[2] for name in self.changes.touched}
        unchanged = sorted(name for name in suspects if name.rpartition("/")[2] not in touched)
        if not unchanged:
            return None
        schema = _object(files={"type": "array", "items": {"type": "string"}, "maxItems": 20})
        statement = await self.client.ask_aside(prompts.WHAT_WAS_CHANGED, schema, request)
        claimed = named(" ".join(statement["files"]), unchanged) if statement else []
        if not claimed:
            return None
        names = listed(claimed)
        return Doubt(prompts.NOT_CHANGED.format(names), f"The model claims a change to {names}, which has not changed.")

    def _is_small_talk(self, answer: str) -> bool:
        task = " ".join(self._requests)
        text = f"{task} {answer}"
        is_plain = not (self.spec.task.check or TECHNICAL.search(text) or named(text, self.changes.originals))
        is_about_work = ASKS_FOR_WORK.search(task) or CLAIM.search(answer)
        return is_plain and len(task) <= SMALL_TALK_CHARACTERS and not is_about_work

    def _seems_to_claim(self, answer: str) -> bool:
        """Guess, for lack of a statement, whether the reply claims a change."""
        task = without_code_blocks(self._requests[-1]).strip()
        if task.endswith(("?", "\N{FULLWIDTH QUESTION MARK}")) or self._has_acted_elsewhere:
            return False
        is_only_words = not self._results and named(answer, self.changes.originals)
        return bool(is_only_words or self._missed or CLAIM.search(answer))

    @property
    def _requests(self) -> list[str]:
        """The task, and the messages that the user has sent since."""
        return [self.spec.task.text, *progress.user_messages(self.events)]

    @property
    def _attempt(self) -> Sequence[Event]:
        start = max(index for index, event in enumerate(self.events) if isinstance(event, AttemptStarted))
        return self.events[start:]

    @property
    def _doubts_told(self) -> int:
        return sum(isinstance(event, Noticed) and prompts.is_doubt(event.text) for event in self._attempt)

    @property
    def _results(self) -> list[ToolFinished]:
        return [event for event in self._attempt if isinstance(event, ToolFinished)]

    @property
    def _missed(self) -> list[str]:
        """The files of the project that a call has failed to write."""
        tools = self.spec.tools.by_name
        failed = (result.call for result in self._results if result.error and result.call.name in tools)
        paths = (str(call.arguments.get("path")) for call in failed if tools[call.name].effects.writes_path)
        return named(" ".join(paths), self.changes.originals)

    @property
    def _has_acted_elsewhere(self) -> bool:
        """Whether a call has succeeded whose effects lie beyond the workspace's files."""
        tools = self.spec.tools.by_name
        for result in self._results:
            if result.error or result.call.name not in tools:
                continue
            effects = tools[result.call.name].effects
            is_external = effects.is_external and not effects.is_read_only
            if is_external or result.call.arguments.get("outside") or result.call.name == "remember":
                return True
        return False

    @property
    def _has_looked(self) -> bool:
        """Whether the model has anything to go by: a result, an earlier turn, a file or a quotation."""
        seen = self.client.view
        has_material = "```" in seen.opening[-1].text or self.spec.briefing.recalled
        return bool(self._results or seen.earlier or seen.summary or has_material)


def _was_refused(result: ToolFinished) -> bool:
    """Say whether a call has come to nothing. A command that ran and failed has not."""
    return result.error and EXIT_STATUS not in result.output


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
