"""What a card's memory is spent on first, once the weights are on it."""

from collections.abc import Iterable

from inhouse.models.memory import Load

ROOMY = 65536
"""The context that comes before everything else, since an agent's prompts often pass 40,000 tokens."""


def best_first(loads: Iterable[Load]) -> list[Load]:
    """Sort loads by their context up to ROOMY, then by drafting, then by slots, then by the rest of their context.

    Those that are equal in all this keep their order. A drafter, which is there only if it was measured to be quicker,
    comes before a draft head.
    """
    return sorted(loads, key=lambda load: (-min(load.context, ROOMY), -load.guesses, -load.slots, -load.context))
