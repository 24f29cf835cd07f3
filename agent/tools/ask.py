from inhouse.agent.events import Asked
from inhouse.agent.tools.context import ToolContext


async def ask(bench: ToolContext, question: str) -> str:
    """Ask the user what only they can know or decide."""
    answer = await bench.ask(Asked("question", question))
    return answer.text or "There is no answer. Make the most careful choice, and say at the end what you assumed."
