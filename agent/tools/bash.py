from typing import Annotated

from inhouse.agent.permissions.effects import RUNS_SHELL
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.outputs import KEPT_CHARACTERS
from inhouse.agent.workspace.files import ToolError

FIRST_OUTPUT_SECONDS = 1
LONGEST_TIMEOUT = 1800
"""The most seconds that a model can ask for, unless the user gives every command more."""
EXIT_STATUS = "Exit status"
BEYOND_UNDO = "[Run outside the sandbox, and beyond undo.]"


@tool(RUNS_SHELL, operations_parameters=("outside", "background"))
async def bash(
    context: ToolContext,
    command: Annotated[str, "The command line."],
    timeout: Annotated[float, "Seconds to allow."] = 0,
    background: Annotated[bool, "Start a server or long job, to poll later."] = False,
    outside: Annotated[bool, "Rarely: leave the sandbox, as docker or git push must. The user is asked."] = False,
) -> str:
    """Run a command in a new shell in the project's folder. There is no network."""
    words = ["bash", "-c", command]
    if background:
        number = context.sandbox.start_job(words, KEPT_CHARACTERS, outside=outside)
        await context.sandbox.jobs[-1].wait(FIRST_OUTPUT_SECONDS)
        return _marked(job_report(context, number), outside)
    longest = max(context.command_seconds, LONGEST_TIMEOUT)
    seconds = min(timeout, longest) if timeout > 0 else context.command_seconds
    result = await context.sandbox.run(words, seconds, KEPT_CHARACTERS, outside=outside, read_only=context.read_only)
    output = result.output.rstrip()
    if result.status is None:
        advice = "" if context.plain_results or seconds == longest else " If it needs longer, set timeout."
        raise ToolError(_marked(f"Stopped after {seconds:g} seconds.{advice}\n{output}", outside))
    if result.status:
        raise ToolError(_marked(f"{EXIT_STATUS} {result.status}.\n{output}", outside))
    return _marked(output or "The command succeeded.", outside)


def job_report(context: ToolContext, number: int) -> str:
    """Return how a background job stands, and its new output."""
    job = context.sandbox.jobs[number - 1]
    state = job.state  # If it has ended by now, all of its output follows.
    return f"Job {number} {state}.\n{job.take().output}".rstrip()


def _marked(text: str, outside: bool) -> str:
    if outside:
        return f"{BEYOND_UNDO}\n{text.rstrip()}"
    return text.rstrip()
