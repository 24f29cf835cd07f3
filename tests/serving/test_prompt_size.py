"""The fixed prompt, in the real engine's tokens. Every template is counted in SmolLM2's small vocabulary."""

import asyncio

from inhouse.agent import prompts
from inhouse.agent.aids.examples import EXAMPLES
from inhouse.agent.tools import TOOLS, offered
from inhouse.models.profile import Extra
from inhouse.serving.chat import Message, Request
from inhouse.serving.llama import process
from inhouse.serving.local_model import LocalModel
from tests.serving.launches import on_one_core
from tests.serving.test_dialects import DIALECTS


def test_the_fixed_prompt_keeps_to_its_budget(llama_server, small_model, model_with):
    system, task = Message("system", prompts.SYSTEM), Message("user", "Task:")
    requests = [Request((system, *examples, task), TOOLS) for examples in EXAMPLES.values()]

    strong = Request((system, task), offered(set(Extra), plans=True))

    async def count():
        async with process.serve(llama_server, on_one_core(small_model, 1024)) as engine:
            models = {name: LocalModel(engine, model_with(name)) for name in DIALECTS}
            return {name: [len((await m.prompt(r))[0]) for r in (strong, *requests)] for name, m in models.items()}

    tokens = asyncio.run(count())
    assert 400 < max(tokens["SmolLM2"][1:]) <= 800
    assert max(map(max, tokens.values())) <= 2500
