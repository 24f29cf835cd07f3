"""How long a model may think."""

from inhouse.serving.chat import Effort, Request

BUDGETS: dict[Effort, int] = {"none": 0, "low": 1024, "medium": 4096, "high": 16384}
KEPT_FOR_ANSWER = 1024


def effort_of(request: Request) -> Effort:
    """Return the effort to tell the template. An explicit budget decides whether there is any thinking."""
    if not _asked(request):
        return "none"
    return "medium" if request.effort == "none" else request.effort


def budget(request: Request, limit: int) -> int:
    """Return how many tokens may be thought in a reply of at most `limit` tokens.

    A short reply keeps half for its answer.
    """
    return min(_asked(request), max(limit // 2, limit - KEPT_FOR_ANSWER))


def _asked(request: Request) -> int:
    return BUDGETS[request.effort] if request.thinking_tokens is None else max(request.thinking_tokens, 0)
