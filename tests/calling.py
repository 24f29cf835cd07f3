"""One call to a tool, without a loop around it."""

from inhouse.agent.tools import builtin
from inhouse.agent.tools.paths import with_real_path


async def run_call(context, call, tools=builtin.TOOLS):
    """Give the call's output, and whether it is an error."""
    tool = tools[call.name]
    call = with_real_path(context.workspace, call, tool.effects)
    if refusal := await tool.refusal(context, call):
        return refusal, True
    result = await tool.run(context, call)
    return result.output, result.failed
