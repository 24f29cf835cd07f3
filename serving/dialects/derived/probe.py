"""Made-up conversations, whose parts can be found again in what a template renders for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects.derived.presentation import Presentation
from inhouse.serving.templates.template import ChatTemplate

SYSTEM = "probe0system"
QUESTION = "probe0question"
THOUGHT = "probe0thought"
ANSWER = "probe0answer"
RESULT = "probe0result"
DESCRIPTION = "probe0description"
VALUE = "probe0value"
OTHER_VALUES = {"probe2": 7, "probe3": True, "probe4": [7], "probe5": {"key": 7}}
"""A value of each type but string and null, under a key of its own."""
TYPES = {
    "probe0": "string",
    "probe1": "string",
    "probe2": "integer",
    "probe3": "boolean",
    "probe4": "array",
    "probe5": "object",
}
SCHEMA = {"type": "object", "properties": {key: {"type": kind, "description": "?"} for key, kind in TYPES.items()}}
TOOLS = (Tool("probe_one", DESCRIPTION, SCHEMA), Tool("probe_two", DESCRIPTION, SCHEMA))
STRINGS = {"probe0": VALUE, "probe1": VALUE}
FIRST = Call("probe_one", STRINGS, "probeId01")
SECOND = Call("probe_two", STRINGS, "probeId02")
THOUGHT_KEYS = ("reasoning_content", "reasoning", "thinking", "tool_plan")
"""The keys under which templates look for a message's thought."""


@dataclass(frozen=True)
class Probe:
    """Renders made-up replies. Each method raises a Problem if the template refuses."""

    template: ChatTemplate
    presentation: Presentation

    def whole(self, *messages: Message) -> str:
        """Return the whole prompt for a system text, a question and `messages`."""
        return self._rendered(messages, thinking=False)

    def prompt(self) -> str:
        """Return what follows the question, up to where the model begins to write."""
        return _after_question(self.whole())

    def answer(self) -> str:
        """Return what follows the question when it has been answered in words."""
        return _after_question(self.whole(Message("assistant", ANSWER), Message("user", RESULT)))

    def calls(self, *calls: Call) -> str:
        """Return what stands between the question and the first result, when the reply was `calls`."""
        return _after_question(self.whole(*exchange(calls)))

    def thought(self) -> str:
        """Return what follows the question when the reply has a thought. Some templates show one only before a call."""
        text = _after_question(self._rendered([Message("assistant", ANSWER)], thinking=True))
        return text if THOUGHT in text else _after_question(self._rendered(exchange([FIRST]), thinking=True))

    def _rendered(self, messages: Sequence[Message], *, thinking: bool) -> str:
        opening = [Message("system", SYSTEM), Message("user", QUESTION)]
        shown, tools = self.presentation.present([*opening, *messages], TOOLS)
        if thinking:
            thought = dict.fromkeys(THOUGHT_KEYS, THOUGHT)
            shown = [message | thought if message["role"] == "assistant" else message for message in shown]
        return "".join(self.template.whole(shown, tools))


def exchange(calls: Sequence[Call]) -> list[Message]:
    """Return a reply that makes `calls`, and their results."""
    return [Message("assistant", calls=tuple(calls)), *(Message("tool", RESULT, call_id=call.id) for call in calls)]


def _after_question(text: str) -> str:
    return text.rpartition(QUESTION)[2].partition(RESULT)[0]
