from typing import Annotated

from inhouse.agent.events import Asked
from inhouse.agent.permissions.effects import READS
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.workspace.files import ToolError


@tool(READS, needs_approved_plan=True, in_scripts=False, in_subagents=False)
async def replan(context: ToolContext, plan: Annotated[str, "That result, then the whole new plan."]) -> str:
    """Propose a new plan, when a result contradicts the approved one."""
    answer = await context.ask(Asked("plan", plan))
    if not answer.agrees:
        raise ToolError(f"The new plan was not approved, so the old one stands. {answer.text}".strip())
    return f"The user changed the plan to:\n{answer.text}" if answer.text else "The new plan is approved."
