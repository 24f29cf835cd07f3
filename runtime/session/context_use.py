"""What fills the model's context, by the engine's own counts."""

from inhouse.agent.context import earlier_turns
from inhouse.agent.context.view import view
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.session import ancestry
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.session import Tell

NOT_COUNTED = "The model has not replied yet, so nothing is counted."
LEGEND = "These are tokens, as of the last reply. /compact frees some."


def context_use(paths: Paths, turn: SessionRecord | None, size: int | None, tell: Tell) -> dict[str, int]:
    """Return the tokens of each part of the context at a turn's last reply, or nothing if it has had none.

    If the context's `size` is known, what is free is one of the parts.
    """
    if not turn:
        return {}
    logs = earlier_turns.needed(ancestry.logs_before(paths, turn.start, tell))
    seen = view(turn.events(), earlier_turns.derive(logs, turn.start))
    if not seen.usages:
        return {}
    opening = seen.usages[0].prompt
    rest = max(0, seen.usages[-1].total - opening)
    # An endpoint's template may drop old thinking, so more can have been written than is there.
    replies = min(rest, sum(usage.generated - usage.thinking for usage in seen.usages))
    thinking = min(rest - replies, sum(usage.thinking for usage in seen.usages))
    parts = {
        "Instructions, tools, and the first message or the last summary": opening,
        "Thinking": thinking,
        "Replies and calls": replies,
        "Results and later messages": rest - replies - thinking,
    }
    if size:
        parts["Free"] = max(0, size - sum(parts.values()))
    return parts
