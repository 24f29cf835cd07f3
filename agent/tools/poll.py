from typing import Annotated

from inhouse.agent.permissions.effects import Effects
from inhouse.agent.tools.bash import job_report
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.workspace.files import ToolError
from inhouse.models.profile import Extra


@tool(Effects(), extra=Extra.OPERATIONS, is_repeatable=True, comes_with="bash")
async def poll(
    context: ToolContext,
    job: Annotated[int, "Its number."],
    seconds: Annotated[int, "The longest wait."] = 10,
    stop: Annotated[bool, "End the job."] = False,
) -> str:
    """Wait for a background job, and show its new output."""
    number = int(job)
    if not 1 <= number <= len(context.sandbox.jobs):
        raise ToolError(f"There is no job {number}. Jobs end when inhouse or its sandbox does, and are not resumed.")
    running = context.sandbox.jobs[number - 1]
    if stop:
        running.stop()
    await running.wait(max(0, min(seconds, context.command_seconds)))
    return job_report(context, number)
