from typing import Annotated

from inhouse.agent.events import Asked
from inhouse.agent.permissions.effects import READS
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.models.profile import Extra


@tool(READS, extra=Extra.ASK, in_subagents=False)
async def ask(context: ToolContext, question: Annotated[str, "One question."]) -> str:
    """Ask the user what only they can know or decide."""
    answer = await context.ask(Asked("question", question))
    return answer.text or "There is no answer. Make the most careful choice, and say at the end what you assumed."
