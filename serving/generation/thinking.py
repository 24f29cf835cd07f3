"""How long a model may think: a number of tokens for a client of the server, and a time for an agent."""

from dataclasses import dataclass, replace

from inhouse.serving.chat import Effort, Request


@dataclass(frozen=True)
class Pace:
    """A budget that follows the model's speed: as many tokens as it writes in `seconds`, within two bounds."""

    seconds: float
    least: int
    most: int

    def tokens_at(self, speed: float) -> int:
        """Return the budget for a model that writes `speed` tokens a second."""
        return max(self.least, min(self.most, round(self.seconds * speed)))


BUDGETS: dict[Effort, int] = {"none": 0, "low": 1024, "medium": 4096, "high": 16384}
PACES: dict[Effort, Pace] = {
    "none": Pace(0, 0, 0),
    "low": Pace(30, 128, 4096),
    "medium": Pace(120, 512, 16384),
    "high": Pace(900, 4096, 65536),
}
KEPT_FOR_ANSWER = 1024


def effort_of(request: Request) -> Effort:
    """Return the effort to tell the template. An explicit budget decides whether there is any thinking."""
    if not most_tokens(request):
        return "none"
    return "medium" if request.effort == "none" else request.effort


def most_tokens(request: Request) -> int:
    """Return how many tokens the request lets the model think, given room and speed enough."""
    if request.thinking_tokens is not None:
        return max(request.thinking_tokens, 0)
    return PACES[request.effort].most if request.is_paced else BUDGETS[request.effort]


def with_room_to_think(request: Request) -> Request:
    """Return the request with a `max_tokens` that counts the thought too."""
    return replace(request, max_tokens=request.max_tokens + most_tokens(request)) if request.is_paced else request


def budget(request: Request, limit: int) -> int:
    """Return how many tokens may be thought in a reply of at most `limit` tokens, which `max_tokens` counts in full.

    A reply that has too little room for both keeps half for its answer.
    """
    for_answer = request.max_tokens - most_tokens(request) if request.is_paced else KEPT_FOR_ANSWER
    return min(most_tokens(request), max(limit // 2, limit - for_answer))


def is_overdue(request: Request, tokens: int, seconds: float) -> bool:
    """Say whether a thought that has taken so many tokens and seconds has used up its time."""
    pace = PACES[request.effort]
    return request.is_paced and request.thinking_tokens is None and tokens >= pace.least and seconds >= pace.seconds
