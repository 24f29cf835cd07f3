from inhouse.agent.events import Asked
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import ToolError


async def replan(bench: ToolContext, plan: str) -> str:
    """Propose a whole new plan, when a result contradicts the approved one. Begin with what that result was."""
    answer = await bench.ask(Asked("plan", plan))
    if not answer.agrees:
        raise ToolError(f"The new plan was not approved, so the old one stands. {answer.text}".strip())
    return f"The user changed the plan to:\n{answer.text}" if answer.text else "The new plan is approved."
