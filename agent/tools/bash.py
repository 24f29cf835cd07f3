from inhouse.agent.tools.bench import Bench
from inhouse.agent.workspace import ToolError


async def bash(bench: Bench, command: str) -> str:
    """Run a shell command in the project's folder. There is no network."""
    result = await bench.sandbox.run(["bash", "-c", command], bench.command_seconds, bench.result_characters)
    output = result.output.rstrip()
    if result.status is None:
        raise ToolError(f"Stopped after {bench.command_seconds:g} seconds.\n{output}".rstrip())
    if result.status:
        raise ToolError(f"Exit status {result.status}.\n{output}".rstrip())
    return output or "The command succeeded."
