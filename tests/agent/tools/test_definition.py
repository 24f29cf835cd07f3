"""What a tool's definition decides, and that the lists of tools agree with each other."""

import asyncio
from pathlib import Path
from typing import Literal

import pytest

from inhouse.agent.delegation import subagents
from inhouse.agent.delegation.script import script
from inhouse.agent.delegation.task import schema_for
from inhouse.agent.extensions.skills import Skills
from inhouse.agent.permissions.effects import READS_PATH, WRITES_PATH
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.rules import tool_names
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools import builtin
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.toolset import LOADER
from inhouse.agent.workspace.files import Workspace
from inhouse.serving.chat import Call
from tests.calling import run_call


async def count(context: ToolContext, path: str, unit: Literal["lines", "words"] = "lines") -> str:
    """Count a file's lines or words."""
    text = context.workspace.read(path)
    return str(len(text.splitlines() if unit == "lines" else text.split()))


def test_a_typed_function_gives_the_schema():
    schema = tool(READS_PATH)(count).schema
    assert (schema.name, schema.description) == ("count", "Count a file's lines or words.")
    assert schema.parameters["required"] == ["path"]
    assert schema.parameters["properties"] == {
        "path": {"type": "string"},
        "unit": {"type": "string", "enum": ["lines", "words"]},
    }


@pytest.mark.parametrize(("effects", "is_refused"), [(READS_PATH, False), (WRITES_PATH, True)])
def test_a_new_tool_is_judged_by_its_effects_and_not_by_its_name(root, environment, effects, is_refused):
    (root / ".git").mkdir()
    (root / ".git/HEAD").write_text("ref: refs/heads/main\n")
    context = ToolContext(Guard(Sandbox(Workspace(root), environment)), 60, 400)
    called = Call("count", {"path": ".git/HEAD", "unit": "words"})
    output, failed = asyncio.run(run_call(context, called, {"count": tool(effects)(count)}))
    assert failed == is_refused
    assert (output == "2") != is_refused


def test_every_file_that_defines_a_tool_is_in_the_list():
    files = Path(builtin.__file__).parent.glob("*.py")
    assert {file.stem for file in files if "\n@tool(" in file.read_text()} == set(builtin.NAMES)
    assert [each.name for each in builtin.TOOLS.values()] == list(builtin.NAMES)


def test_rules_can_name_every_tool_and_know_of_no_other():
    ours = {*builtin.NAMES, script.name, schema_for(subagents.BUILT_IN).name, Skills(None, []).tool(200).name, LOADER}
    assert tool_names.BUILT_IN.keys() <= ours
    assert all(tool_names.check(name) == name for name in ours)


def test_any_annotation_becomes_its_schema():
    @tool(READS_PATH)
    async def pick(context, names: list[str], count: int | None = None):
        """Pick some."""

    assert pick.schema.parameters["properties"] == {
        "names": {"type": "array", "items": {"type": "string"}},
        "count": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
    }
