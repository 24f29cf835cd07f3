"""One call to a tool, without a loop around it."""

from inhouse.agent import tools


async def run_call(bench, call):
    return (why, True) if (why := await tools.refusal(bench, call)) else await tools.perform(bench, call)
