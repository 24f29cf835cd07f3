"""Recent replies, kept as tokens so that a conversation's prompt only grows."""

from dataclasses import dataclass, replace

from inhouse.serving.chat import Message, Request
from inhouse.serving.generation.thinking import effort_of
from inhouse.serving.sequences import common_prefix_length

MAX_TURNS = 64
MAX_TOKENS = 1_000_000


@dataclass(frozen=True)
class Turn:
    request: Request
    reply: Message
    """The reply, with its calls' ids as the model wrote them, if it writes any."""
    ids: list[int]
    """The prompt and the reply, as the very tokens that the engine has seen."""
    has_last_tag: bool = False
    """Whether the model wrote the tag that may follow its calls."""

    def is_continued_by(self, request: Request) -> bool:
        mine = self.request
        history = (*self.request.messages, self.reply)
        same_start = (mine.tools, effort_of(mine)) == (request.tools, effort_of(request))
        return same_start and history == request.messages[: len(history)]

    def new_messages(self, request: Request) -> list[Message]:
        """Return the messages after the reply.

        Results name their calls as the model did, whatever ids the client has.
        """
        reply, *new_messages = request.messages[len(self.request.messages) :]
        ids = {theirs.id: written.id for theirs, written in zip(reply.calls, self.reply.calls, strict=True)}
        return [replace(message, call_id=ids.get(message.call_id, message.call_id)) for message in new_messages]


class Turns:
    """The most recent turns, newest first."""

    def __init__(self) -> None:
        self._turns: list[Turn] = []

    def add(self, turn: Turn) -> None:
        self._turns = [turn, *self._turns[: MAX_TURNS - 1]]
        while len(self._turns) > 1 and sum(len(kept.ids) for kept in self._turns) > MAX_TOKENS:
            self._turns.pop()

    def seen_of(self, prompt: list[int]) -> int:
        """Return how many of the prompt's tokens the engine has had before.

        The last never counts, since it is always read.
        """
        if self._turns:
            last = self._turns[0].ids
            if prompt[: len(last)] == last:
                return min(len(last), len(prompt) - 1)
        return max((common_prefix_length(turn.ids, prompt[:-1]) for turn in self._turns), default=0)

    def continued_by(self, request: Request) -> Turn | None:
        """Return the longest turn that `request` continues, if there is one."""
        turns = (turn for turn in self._turns if turn.is_continued_by(request))
        return max(turns, key=lambda turn: len(turn.request.messages), default=None)
