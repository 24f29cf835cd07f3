from inhouse.agent.permissions.effects import RUNS_SHELL
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.outputs import KEPT_CHARACTERS
from inhouse.agent.workspace.files import ToolError

FIRST_OUTPUT_SECONDS = 1
BEYOND_UNDO = "[Run outside the sandbox, and beyond undo.]"


@tool(RUNS_SHELL, operations_parameters=("outside", "background"))
async def bash(context: ToolContext, command: str, outside: bool = False, background: bool = False) -> str:
    """Run a shell command in the project's folder. There is no network.

    Set outside for a command that needs the host, such as docker, systemctl or git push. The user may be asked first.
    Set background for a server or a long command, and then use poll.
    """
    words = ["bash", "-c", command]
    if background:
        number = context.sandbox.start_job(words, KEPT_CHARACTERS, outside=outside)
        await context.sandbox.jobs[-1].wait(FIRST_OUTPUT_SECONDS)
        return _marked(job_report(context, number), outside)
    result = await context.sandbox.run(words, context.command_seconds, KEPT_CHARACTERS, outside=outside)
    output = result.output.rstrip()
    if result.status is None:
        raise ToolError(_marked(f"Stopped after {context.command_seconds:g} seconds.\n{output}", outside))
    if result.status:
        raise ToolError(_marked(f"Exit status {result.status}.\n{output}", outside))
    return _marked(output or "The command succeeded.", outside)


def job_report(context: ToolContext, number: int) -> str:
    """Return how a background job stands, and its new output."""
    result = context.sandbox.jobs[number - 1].take()
    state = "is running" if result.status is None else f"ended with exit status {result.status}"
    return f"Job {number} {state}.\n{result.output}".rstrip()


def _marked(text: str, outside: bool) -> str:
    if outside:
        return f"{BEYOND_UNDO}\n{text.rstrip()}"
    return text.rstrip()
