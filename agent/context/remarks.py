"""What the user says along with the answer to a request for permission."""

import itertools
from collections.abc import Sequence

from inhouse.agent.events import Answered, Asked, Event, Noticed, Replied, ToolFinished


def unheard(events: Sequence[Event]) -> str:
    """Return the remarks since the last reply that the model has not been given. Most refusals are in a result."""
    recent = list(itertools.takewhile(lambda event: not isinstance(event, Replied), reversed(events)))
    errors = "\n".join(event.output for event in recent if isinstance(event, ToolFinished) and event.error)
    notices = "\n".join(event.text for event in recent if isinstance(event, Noticed))
    remarks = []
    for asked, answer in itertools.pairwise(reversed(recent)):
        if isinstance(asked, Asked) and asked.call and isinstance(answer, Answered) and answer.text:
            verb = "allowed" if answer.agrees else "refused"
            remark = f"The user {verb} your call to {asked.call.name}, and said: {answer.text}"
            if remark not in notices and (answer.agrees or answer.text not in errors):
                remarks.append(remark)
    return "\n".join(remarks)
