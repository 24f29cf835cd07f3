"""A reply that is still arriving, which is all that the log can get of one that is never complete."""

from dataclasses import dataclass, replace

from inhouse.agent.text.clipping import tokens_in
from inhouse.serving.chat import Delta, Message, Usage


@dataclass
class Draft:
    reasoning: str = ""
    text: str = ""
    call_text: str = ""

    def add(self, delta: Delta) -> None:
        if delta.thinking:
            self.reasoning += delta.text
        else:
            self.text += delta.text
        self.call_text = delta.call_text or self.call_text

    @property
    def message(self) -> Message:
        return self.with_calls(Message("assistant", self.text, reasoning=self.reasoning))

    @property
    def usage(self) -> Usage:
        """An estimate, since the engine's count comes only with the whole reply."""
        written = self.reasoning + self.text + self.call_text
        return Usage(generated=tokens_in(written), thinking=tokens_in(self.reasoning))

    def with_calls(self, message: Message) -> Message:
        """Return the message with the calls that could not be read as part of its text."""
        return replace(message, text=f"{message.text}\n{self.call_text}".strip()) if self.call_text else message
