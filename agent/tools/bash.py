import re

from inhouse.agent.sandbox import Result
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.outputs import KEPT_CHARACTERS
from inhouse.agent.workspace.files import ToolError

FIRST_WORDS_SECONDS = 1
BEYOND_UNDO = "[Run outside the sandbox, and beyond undo.]"
NO_NETWORK = re.compile(
    "(?i)network is unreachable|could(?: not|n't) resolve|name resolution|name or service not known|EAI_AGAIN"
    "|ENOTCACHED|network (?:was|is|connectivity is) disabled"
)
NO_HOST = re.compile(r"(?i)docker daemon|(?:docker|podman)\.sock|connect to (?:\w+ scope )?bus|not been booted with")
NO_WRITING = re.compile("Read-only file system|EROFS")
NO_ACCESS = re.compile("Permission denied|Operation not permitted|EACCES|unsupported file type|resource busy")


async def bash(bench: ToolContext, command: str, outside: bool = False, background: bool = False) -> str:
    """Run a shell command in the project's folder. There is no network.

    Set outside for a command that needs the host, such as docker, systemctl or git push. The user may be asked first.
    Set background for a server or a long command, and then use poll.
    """
    words = ["bash", "-c", command]
    if background:
        number = bench.sandbox.start_job(words, KEPT_CHARACTERS, outside=outside)
        await bench.sandbox.jobs[-1].wait(FIRST_WORDS_SECONDS)
        return _marked(_standing(bench, number), outside)
    result = await bench.sandbox.run(words, bench.command_seconds, KEPT_CHARACTERS, outside=outside)
    output = result.output.rstrip()
    if result.status is None:
        raise ToolError(_marked(f"Stopped after {bench.command_seconds:g} seconds.\n{output}", outside))
    if result.status:
        why = "" if outside else _blocked(bench, result)
        raise ToolError(_marked(f"Exit status {result.status}.\n{output}\n{why}", outside))
    return _marked(output or "The command succeeded.", outside)


async def poll(bench: ToolContext, job: int, seconds: int = 10, stop: bool = False) -> str:
    """Wait up to that many seconds for a background job to end, or stop it. Shows its new output."""
    jobs, number = bench.sandbox.jobs, int(job)
    if not 1 <= number <= len(jobs):
        raise ToolError(f"There is no job {number}. Jobs end with the run, and are not resumed.")
    if stop and not jobs[number - 1].is_over:
        jobs[number - 1].stop()
        return f"Job {number} was stopped.\n{jobs[number - 1].take().output}".rstrip()
    await jobs[number - 1].wait(max(0, min(seconds, bench.command_seconds)))
    return _standing(bench, number)


def _standing(bench: ToolContext, number: int) -> str:
    result = bench.sandbox.jobs[number - 1].take()
    state = "is running" if result.status is None else f"ended with exit status {result.status}"
    return f"Job {number} {state}.\n{result.output}".rstrip()


def _marked(text: str, outside: bool) -> str:
    return f"{BEYOND_UNDO}\n" * outside + text.rstrip()


def _blocked(bench: ToolContext, result: Result) -> str:
    """Why the command failed, if that looks like the sandbox's doing."""
    sandbox, output = bench.sandbox, result.output
    if sandbox.tier.name == "none":
        return ""
    refusals = [line for line in output[-4000:].splitlines() if NO_ACCESS.search(line)]
    for path in sandbox.protected.hidden:
        if any(path.name in line for line in refusals):
            return f"[The sandbox hides {path.name}. {bench.workspace.restriction(path).why}]"
    if NO_HOST.search(output):
        why = "cannot reach the host's services"
    elif NO_NETWORK.search(output) and not bench.workspace.policy.sandbox.network:
        why = "has no network"
    elif NO_WRITING.search(output) or (
        not sandbox.tier.fences_workspace and any(" /" in r or "'/" in r for r in refusals)
    ):
        why = "lets a command change only the project's own files, and not .git"
    else:
        return ""
    return f"[The sandbox {why}. Only the user can allow more, or let a command run outside it.]"
