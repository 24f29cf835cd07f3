"""The fixed prompt, in the real engine's tokens. Every template is counted in SmolLM2's small vocabulary."""

import asyncio
import itertools

from inhouse.agent.aids.examples import EXAMPLES
from inhouse.agent.context import prompts
from inhouse.agent.delegation import script
from inhouse.agent.delegation.subagents import BUILT_IN
from inhouse.agent.delegation.task import schema_for
from inhouse.agent.extensions.documents import Definition
from inhouse.agent.extensions.skills import Skills
from inhouse.agent.tools import builtin
from inhouse.agent.tools.calls.shapes import SHAPES, shown
from inhouse.agent.tools.definition import external_tool
from inhouse.agent.tools.toolset import toolset_of
from inhouse.models.profile import Extra
from inhouse.runtime.config.settings import Settings
from inhouse.serving.chat import Message, Request, Tool
from inhouse.serving.engines.llama import process
from inhouse.serving.generation.local_model import LocalModel
from tests.serving.launches import on_one_core
from tests.serving.test_dialects import DIALECTS

TOOLS = shown([tool.schema for tool in builtin.offered()], SHAPES["minimal"])

BUDGET = 2500
WORDY = {
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": 3300,  # It writes every description twice.
    "Qwen3-Coder": 3300,  # It puts each field between tags.
    "google-gemma-4-31B-it": 3100,  # Its quotation mark is one token only in its own vocabulary.
    "meta-llama-Llama-3.1-8B-Instruct": 3000,  # It indents the schemas.
}
"""The budgets of the templates that take more tokens for the same tools."""


def test_the_fixed_prompt_keeps_to_its_budget(llama_server, small_model, model_with):
    system, task = Message("system", prompts.SYSTEM), Message("user", "Task:")
    requests = [Request((system, *examples, task), TOOLS) for examples in EXAMPLES.values()]

    every = [tool.schema for tool in builtin.offered(set(Extra), plans=True)]
    strong = Request((system, task), shown([*every, script.SCHEMA, schema_for(BUILT_IN)], SHAPES["standard"]))

    # Beside the basic tools: 50 skills, and then 200 tools of ten servers too.
    verbs, nouns = ("list", "create", "review", "export", "deploy"), "issue pdf k8s xlsx branch page i18n user tag db"
    pairs, usual = list(itertools.product(verbs, nouns.split())), Settings.model_construct()
    skill = Skills(None, [Definition(f"{v}-{n}", "What it is for. " * 9, "", {}) for v, n in pairs]).tool(
        usual.skill_tokens
    )
    served = [
        Tool(f"{n}__{v}_{kind}", "Does it. " * 9, TOOLS[0].parameters)
        for v, n in pairs
        for kind in ("item", "note", "file", "log")
    ]
    offered = [*builtin.offered(), skill, *(external_tool(tool, None) for tool in served)]
    toolset = toolset_of(offered, usual.tool_tokens, constrained=True)
    added = [
        Request((system, task), tools)
        for tools in (TOOLS, (*TOOLS, skill.schema), shown(toolset.shown, SHAPES["minimal"]))
    ]

    async def count():
        async with process.serve(llama_server, on_one_core(small_model, 1024)) as engine:
            models = {name: LocalModel(engine, model_with(name)) for name in DIALECTS}
            return {
                name: [len((await m.prompt(r))[0]) for r in (*added, strong, *requests)] for name, m in models.items()
            }

    tokens = asyncio.run(count())
    assert 400 < max(tokens["SmolLM2"][4:]) <= 800
    assert {name: max(counts) for name, counts in tokens.items() if max(counts) > WORDY.get(name, BUDGET)} == {}
    assert len(served) == 200
    for name, (bare, with_skills, with_all, *_) in tokens.items():
        scale = WORDY.get(name, BUDGET) / BUDGET
        assert with_skills - bare <= 150 * scale and with_all - bare <= 400 * scale, name
