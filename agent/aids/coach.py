"""Applies a profile's aids: shapes the prompt, and objects to a reply before it is run. Without aids, neither."""

import contextlib
import re
from dataclasses import dataclass, replace

from inhouse.agent import prompts
from inhouse.agent.aids import brief, ground, harm
from inhouse.agent.aids.examples import EXAMPLES
from inhouse.agent.changes import Changes
from inhouse.agent.conversation import Conversation
from inhouse.agent.events import Checked
from inhouse.agent.job import Job
from inhouse.agent.limits import Circles
from inhouse.agent.tools import TOOLS, WRITERS
from inhouse.agent.tools.edit import NoMatch, SeveralMatches, edited
from inhouse.agent.tools.write import rewritten
from inhouse.agent.workspace import ToolError, Workspace
from inhouse.models.profile import Aid, Sampling
from inhouse.serving.chat import Call, Message, Reply, Request, Tool

QUESTION = re.compile(
    r"(?is)\s*(?!please|(can|could|would|will) you)"
    r"(.*\?\s*$|(explain|describe|summari[sz]e|review|list|show|tell|count)\b)"
)
SECOND_TRIES = 3
VARIED = Sampling(temperature=0.8)


@dataclass(frozen=True)
class Objection:
    reason: str
    request: Request
    """To ask instead."""


class Coach:
    def __init__(self, job: Job, workspace: Workspace, changes: Changes, constrained: bool) -> None:
        self._job, self._workspace, self._changes = job, workspace, changes
        self._aids = job.profile.aids if constrained else job.profile.aids - {Aid.GROUND}
        self._is_question = not job.check and bool(QUESTION.match(job.task))
        self._failed_first = False
        self.checks_first = bool(self._aids & {Aid.BRIEF, Aid.GUARD_TESTS, Aid.STOP_ON_PASS})
        self.second_tries = SECOND_TRIES if self._aids & {Aid.GROUND, Aid.STEER} else 0

    @property
    def stops_on_pass(self) -> bool:
        """A check that passed from the start says nothing about whether the task is done."""
        return Aid.STOP_ON_PASS in self._aids and self._failed_first

    def opening(self, verdict: Checked | None) -> tuple[Message, ...]:
        failure = verdict if verdict and not verdict.passed else None
        self._failed_first = failure is not None
        context = self._brief(failure) if Aid.BRIEF in self._aids else []
        if self._job.check and not (context and failure):
            context.append(prompts.check_text(self._job.check))
        examples = EXAMPLES if Aid.EXAMPLES in self._aids else ()
        return Message("system", prompts.SYSTEM), *examples, Message("user", prompts.task_text(self._job, *context))

    def after_failure(self, verdict: Checked) -> str:
        if Aid.BRIEF in self._aids:
            return prompts.task_text(replace(self._job, recalled=()), *self._brief(verdict))
        return prompts.failure_text(verdict, verdict.output)

    def request(self, conversation: Conversation, attempt: int) -> Request:
        profile = self._job.profile
        sampling = profile.sampling if attempt == 1 or profile.sampling.temperature else VARIED
        request = Request((), TOOLS, None, False, profile.parallel_calls, sampling, profile.reply_tokens)
        if Aid.STEER not in self._aids:
            return request
        if self._is_question:
            return replace(request, allowed=tuple(tool for tool in TOOLS if tool.name not in WRITERS))
        return replace(request, must_call=self._failed_first or conversation.messages[-1].role == "user")

    def objection(self, request: Request, reply: Reply, circles: Circles, failing: bool) -> Objection | None:
        steers = Aid.STEER in self._aids
        varied = replace(request, sampling=VARIED)
        answer = replace(request, allowed=(), must_call=False)
        if reply.fault:
            return Objection(reply.fault, varied if request.must_call else answer) if steers else None
        for call in reply.message.calls:
            repeats = steers and circles.repeats(call, self._changes.state())
            reason, better = ("You made this call already.", None) if repeats else self._flaw(call)
            if not reason:
                continue
            # A model that fumbles at what it has already done has run out of things to do.
            revisits = repeats or call.arguments.get("path") in self._changes.touched
            if steers and revisits and not failing and (self._is_question or self._changes.touched):
                return Objection(reason, answer)
            if better and (better,) != request.allowed:
                return Objection(reason, replace(request, allowed=(better,), must_call=True))
            return Objection(reason, varied)
        return None

    def _flaw(self, call: Call) -> tuple[str, Tool | None]:
        """What is wrong with `call`, if an aid can tell, and a narrower tool that cannot go wrong in that way."""
        path, grounds, steers = call.arguments.get("path", ""), Aid.GROUND in self._aids, Aid.STEER in self._aids
        if call.name in WRITERS and self._guards(path):
            return f"{path} is part of the check. Leave it as it is, and fix the code that it tests.", None
        try:
            before = self._workspace.read(path)
        except (ToolError, OSError, ValueError) as error:
            near = grounds and call.name == "read" and "not exist" in str(error)
            better = ground.read_of(path, self._changes.originals) if near else None
            return (str(error), better) if better or (steers and call.name == "edit") else ("", None)
        if call.name not in WRITERS:
            return "", None
        try:
            arguments = {key: value for key, value in call.arguments.items() if key != "path"}
            after = edited(before, **arguments) if call.name == "edit" else rewritten(before, **arguments)
        except (NoMatch, SeveralMatches) as error:
            better = ground.edit_of(path, before, call.arguments["old"]) if grounds else None
            return (str(error), better) if better or steers else ("", None)
        except ToolError as error:
            return str(error) if steers else "", None
        if steers and (error_now := harm.syntax_error(path, after)) and not harm.syntax_error(path, before):
            return f"That would break the syntax of {path}: {error_now}", None
        if steers and call.name == "write" and harm.loses_most(before, after):
            return f"That would drop most of {path}. Use edit.", ground.narrowed("edit", path={"const": path})
        return "", None

    def _guards(self, path: str) -> bool:
        """Whether `path` judges the work, in a run that set out to make a failing check pass."""
        if not (Aid.GUARD_TESTS in self._aids and self._failed_first and self._job.check):
            return False
        with contextlib.suppress(ToolError, ValueError):
            path = str(self._workspace.locate(path).relative_to(self._workspace.root))
        is_judge = harm.is_test(path) or path == (self._job.check.split() * 2)[1]
        return is_judge and not brief.named(self._job.task.replace(self._job.check, ""), [path])

    def _brief(self, failure: Checked | None) -> list[str]:
        files = {}
        for name in {*self._changes.originals, *self._changes.touched}:
            with contextlib.suppress(ToolError, OSError):
                if not self._guards(name):
                    files[name] = self._workspace.read(name)
        output = brief.essence(failure.output) if failure else ""
        context = brief.excerpts(dict(sorted(files.items())), self._job.task, output)
        return [*context, prompts.failure_text(failure, output)] if failure else context
