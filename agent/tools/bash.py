import re

from inhouse.agent.permissions.effects import RUNS_SHELL
from inhouse.agent.sandbox import Result
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.outputs import KEPT_CHARACTERS
from inhouse.agent.workspace.files import ToolError

FIRST_OUTPUT_SECONDS = 1
BEYOND_UNDO = "[Run outside the sandbox, and beyond undo.]"
NO_NETWORK = re.compile(
    "(?i)network is unreachable|could(?: not|n't) resolve|name resolution|name or service not known|EAI_AGAIN"
    "|ENOTCACHED|network (?:was|is|connectivity is) disabled"
)
NO_HOST = re.compile(r"(?i)docker daemon|(?:docker|podman)\.sock|connect to (?:\w+ scope )?bus|not been booted with")
NO_WRITING = re.compile("Read-only file system|EROFS")
NO_ACCESS = re.compile("Permission denied|Operation not permitted|EACCES|unsupported file type|resource busy")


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
        why = "" if outside else _sandbox_hint(context, result)
        raise ToolError(_marked(f"Exit status {result.status}.\n{output}\n{why}", outside))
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


def _sandbox_hint(context: ToolContext, result: Result) -> str:
    """Say why the command failed, if that looks like the sandbox's doing."""
    sandbox = context.sandbox
    output = result.output
    if sandbox.tier.name == "none":
        return ""
    refusals = [line for line in output[-4000:].splitlines() if NO_ACCESS.search(line)]
    for path in sandbox.protected.hidden:
        if any(path.name in line for line in refusals):
            return f"[The sandbox hides {path.name}. {context.workspace.restriction(path).why}]"
    if NO_HOST.search(output):
        why = "cannot reach the host's services"
    elif NO_NETWORK.search(output) and not context.workspace.policy.sandbox.network:
        why = "has no network"
    elif NO_WRITING.search(output) or (
        not sandbox.tier.fences_workspace and any(" /" in line or "'/" in line for line in refusals)
    ):
        why = "lets a command change only the project's own files, and not .git"
    else:
        return ""
    return f"[The sandbox {why}. Only the user can allow more, or let a command run outside it.]"
