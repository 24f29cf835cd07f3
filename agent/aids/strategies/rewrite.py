"""The strategy for a model that can correct code, but not inside a JSON string: it writes a plain block of code."""

import contextlib
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from inhouse.agent.aids import brief, harm
from inhouse.agent.aids.situation import Situation
from inhouse.agent.aids.source.splice import Lines, flush_left, spliced, without_last
from inhouse.agent.context import prompts
from inhouse.agent.context.prompts import Briefing
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.run.strategy import Review
from inhouse.agent.run.stuck import StuckDetector
from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools.edit import edited
from inhouse.agent.workspace.files import ToolError
from inhouse.models.profile import Sampling
from inhouse.serving.chat import Call, Message, Reply, Request
from inhouse.serving.sequences import common_prefix_length

LANGUAGES = {"py": "python", "js": "javascript", "mjs": "javascript", "ts": "typescript", "rs": "rust", "rb": "ruby"}
COMMENTS = {"python": ("# ", '"""'), "javascript": ("// ",)}
USAGE_EXAMPLES = {
    "\ndef main(": "main",
    "\nif __name__": "main",
    "\ndef test": "test",
    "\n# Test": "test",
    "\n# Example": "example",
    "\n# Usage": "usage",
    "\nprint(": "print",
    "\nconsole.log(": "console",
}
"""How a model goes on from the code to examples of its use, and the word in a task or a file that makes it wanted."""
GROWTH = 128
"""How many tokens a repair may add to a copy, which takes at most one for every two characters."""
DROPPED_LINES = 3
BOLD = Sampling(temperature=1.4, top_p=1, top_k=5, min_p=0.005)
"""A model is so sure of a copy that usual sampling repeats it. This leaves it where the model is least sure."""


@dataclass
class Rewrite:
    situation: Situation
    briefing: Briefing
    sampling: Sampling
    excerpt: brief.Excerpt
    tried: set[tuple[str, ...]] = field(default_factory=set)
    """The versions of files that the run has checked."""
    stops_on_pass = True

    def opening(self) -> tuple[Message, ...]:
        question = prompts.with_notes(self.briefing, self.situation.profile, self._question(self.situation.failure))
        return Message("system", prompts.WITHOUT_TOOLS), Message("user", question)

    def request(self, conversation: ModelView) -> Request:
        known = "\n".join([self.situation.task.text, *self.excerpt.lines]).lower()
        if self.situation.failure and "test" not in self.excerpt.text.lower():  # The task speaks of those that fail.
            known = known.replace("test", "")
        stop = tuple(start for start, word in USAGE_EXAMPLES.items() if word not in known and self._language != "md")
        tokens = self.situation.profile.reply_tokens
        if self.situation.failure:  # A repair that rambles is seldom right, and takes the time of several tries.
            tokens = min(tokens, len(self.excerpt.text) // 2 + GROWTH)
        return Request((), sampling=self.sampling, max_tokens=tokens, code_block=self._language, stop=stop)

    def review(self, request: Request, reply: Reply, detector: StuckDetector, failing: bool) -> Review:
        path = self.excerpt.path
        before = self.excerpt.lines
        written = self._written(reply.message.text)
        if reply.fault:  # It was cut off, often in an addition that follows sound work.
            written = without_last(written)
        after = spliced(before, self.excerpt.shown, written, self.situation.task.text) if written else None
        if after is None:
            objection = reply.fault or f"That is not a version of {path}."
        else:
            objection = self._objection(after)
            if not objection:
                self.tried.add((path, *self._substance(after)))
                return Review((smallest_edit(path, before, after),))
        # Pressed for a change that no failing check will judge, a small model changes anything at all.
        again = replace(request, sampling=BOLD) if failing or self.situation.failure else None
        return Review((), objection, again, gives_up=True)

    def after_failure(self, verdict: Checked) -> str | None:
        """Go on only if the failure has moved to other code. Asked again, a small model repeats itself."""
        following = next(iter(self.situation.rewritable(verdict)), self.excerpt)
        if (following.path, following.shown.start) == (self.excerpt.path, self.excerpt.shown.start):
            return None
        self.excerpt = following
        return self._question(verdict)

    def _objection(self, after: Lines) -> str:
        """Say why this version of the file is not worth checking, if it is not."""
        path = self.excerpt.path
        old = self._substance(self.excerpt.lines)
        new = self._substance(after)
        if new == old:
            return f"That leaves {path} as it is."
        if self.situation.failure and len(old) - len(new) > DROPPED_LINES:
            return f"That fixes {path} by cutting it short."
        if (path, *new) in self.tried:
            return "That was tried already."
        return harm.breakage(path, "\n".join(self.excerpt.lines), "\n".join(after))

    def _written(self, text: str) -> Lines:
        return text.partition("\n``")[0].split("\n")[1:]

    def _substance(self, lines: Lines) -> list[str]:
        """Return the lines that matter: none that is blank, and in a repair no comment, which fixes no failure."""
        comment = COMMENTS.get(self._language, ()) if self.situation.failure else ()
        return [line.rstrip() for line in lines if line.strip() and not line.lstrip().startswith(comment)]

    @property
    def _language(self) -> str:
        _, dot, suffix = PurePosixPath(self.excerpt.path).name.rpartition(".")
        if not dot:
            return ""
        return LANGUAGES.get(suffix, suffix if suffix.isalnum() else "")

    def _question(self, failure: Checked | None) -> str:
        task = self.situation.task.text
        excerpt = self.excerpt
        code = brief.fenced(excerpt.path, "\n".join(flush_left(excerpt.lines[excerpt.shown])), self._language)
        if not failure:
            return f"{code}\n\n{task} Reply with the updated file."
        output = brief.essence(failure.output) or prompts.failure_text(failure, "")
        return f"{code}\n\n{brief.fenced('It fails', output)}\n\n{task} Reply with the corrected file."


def smallest_edit(path: str, before: Lines, after: Lines) -> Call:
    """Return the call that turns `before` into `after`. An edit leaves every other byte alone."""
    head = common_prefix_length(before, after)
    tail = common_prefix_length(before[head:][::-1], after[head:][::-1])
    text = "".join(f"{line}\n" for line in before)
    for context in (0, 1, 2, 4, 8, 16, len(before)):
        start = max(0, head - context)
        kept = max(0, tail - context)
        old, new = ("\n".join(lines[start : len(lines) - kept]) for lines in (before, after))
        with contextlib.suppress(ToolError):
            if lines_of(edited(text, old, new)) == list(after):
                return Call("edit", {"path": path, "old": old, "new": new})
    return Call("write", {"path": path, "content": "".join(f"{line}\n" for line in after)})
