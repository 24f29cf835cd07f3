"""Calls in other agents' forms become ours, and the tools are shown in the profile's shape."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.delegation import subagents
from inhouse.agent.delegation.script import script
from inhouse.agent.delegation.task import schema_for
from inhouse.agent.extensions.skills import Skills
from inhouse.agent.tools import builtin
from inhouse.agent.tools.calls import habits
from inhouse.agent.tools.calls.interpreting import interpreted
from inhouse.agent.tools.calls.shapes import SHAPES, shown
from inhouse.agent.tools.toolset import LOADER, QUERY
from inhouse.serving.chat import Call, Tool
from inhouse.serving.grammar.schema import arguments_mismatch

STOCK = Tool(
    "shop__stock",
    "Count an item.",
    {
        "type": "object",
        "properties": {"sku": {"type": "string"}, "shelves": {"type": "array"}, "most": {"type": "integer"}},
        "additionalProperties": False,
    },
)
OURS = [
    *(tool.schema for tool in builtin.TOOLS.values()),
    script.schema,
    schema_for(subagents.BUILT_IN),
    Skills(None, []).tool(200).schema,
    Tool(LOADER, "", QUERY),
]
TOOLS = [*OURS, STOCK]
EDITOR = "str_replace_editor"


@pytest.mark.parametrize("shape", ["standard", "swe-agent"])
def test_every_parameter_of_a_built_in_tool_has_a_description(shape):
    for tool in (*OURS, *shown(OURS, SHAPES[shape])):
        for name, schema in tool.parameters["properties"].items():
            assert schema.get("description", "").endswith("."), f"{tool.name}: {name}"


@pytest.mark.parametrize(
    ("name", "written", "tool", "arguments"),
    [
        ("read", {"path": "a", "line": 3}, "read", {"path": "a", "offset": 3}),
        ("Read", {"file_path": "a", "offset": "3", "limit": 2.0}, "read", {"path": "a", "offset": 3, "limit": 2}),
        ("read_file", {"absolute_path": "a", "limit": None, "encoding": "UTF-8"}, "read", {"path": "a"}),
        ("read", {"filePath": "a", "end_line": "9", "start_line": 5}, "read", {"path": "a", "offset": 5, "limit": 5}),
        ("functions.read", '{"path": "7"}', "read", {"path": "7"}),
        ("list_directory", {}, "read", {"path": "."}),
        (
            "edit",
            {"filePath": "a", "oldString": "1", "newString": 2, "replaceAll": "True"},
            "edit",
            {"path": "a", "old": "1", "new": "2", "replace_all": True},
        ),
        (
            "replace",
            {"file_path": "a", "old_string": "x", "new_string": "", "expected_replacements": 2, "instruction": "Go"},
            "edit",
            {"path": "a", "old": "x", "new": "", "expected_count": 2},
        ),
        (
            "write_file",
            {"file_path": "a", "contents": "[1]", "append": False},
            "write",
            {"path": "a", "content": "[1]"},
        ),
        (
            "Bash",
            {"command": "true", "description": "Try", "timeout": 120000},
            "bash",
            {"command": "true", "timeout": 120},
        ),
        ("bash", {"command": "ls", "timeout": "1200"}, "bash", {"command": "ls", "timeout": 1200}),
        ("bash", {"command": "ls", "timeout": 1500}, "bash", {"command": "ls", "timeout": 1.5}),
        ("shell", {"command": ["ls", "a b"], "timeout_ms": 500}, "bash", {"command": "ls 'a b'", "timeout": 0.5}),
        (
            "run_shell_command",
            {"command": "make", "directory": "my src", "is_background": "false"},
            "bash",
            {"command": "cd 'my src' || exit; make", "background": False},
        ),
        (
            "Grep",
            {"pattern": "x", "-i": True, "-n": True, "-A": 1, "-B": "2", "output_mode": "content", "head_limit": 5},
            "search",
            {"pattern": "x", "ignore_case": True, "context": 2, "limit": 5},
        ),
        (
            "grep",
            {"pattern": "a.b", "include": '["*.c", "*.h"]', "literal": True, "path": ""},
            "search",
            {"pattern": r"a\.b", "glob": "*.c,*.h"},
        ),
        ("write", {"path": "a", "content": {"é": 1}}, "write", {"path": "a", "content": '{\n  "é": 1\n}\n'}),
        ("Glob", {"pattern": "*.py"}, "glob", {"pattern": "*.py"}),
        (
            "TodoWrite",
            {"todos": [{"content": "One", "status": "completed"}, {"content": "Two", "status": "pending"}]},
            "todo",
            {"items": "[x] One\n[ ] Two"},
        ),
        ("todo", {"items": ["[x] One", "Two"]}, "todo", {"items": "[x] One\n[ ] Two"}),
        ("BashOutput", {"bash_id": "1"}, "poll", {"job": 1}),
        (
            "Task",
            {"subagent_type": "explore", "prompt": "Look", "description": "Look"},
            "task",
            {"agent": "explore", "prompt": "Look"},
        ),
        (
            "mcp__shop__stock",
            {"sku": 12, "shelves": "[1]", "most": "3", "reason": "Asked"},
            "shop__stock",
            {"sku": "12", "shelves": [1], "most": 3},
        ),
        (
            EDITOR,
            {"command": "view", "path": "a", "view_range": [3, 4]},
            "read",
            {"path": "a", "offset": 3, "limit": 2},
        ),
        (
            EDITOR,
            {"command": "view", "path": "a", "view_range": "[3, -1]", "old_str": ""},
            "read",
            {"path": "a", "offset": 3},
        ),
        (EDITOR, {"command": "create", "path": "a", "file_text": ""}, "write", {"path": "a", "content": ""}),
        (EDITOR, {"command": "str_replace", "path": "a", "old_str": "x"}, "edit", {"path": "a", "old": "x", "new": ""}),
        (
            EDITOR,
            {"command": "insert", "path": "a", "insert_line": "0", "new_str": "x"},
            "edit",
            {"path": "a", "old": "", "new": "x", "after_line": 0},
        ),
    ],
)
def test_a_harmless_habit_works(name, written, tool, arguments):
    call = interpreted(Call(name, written, "id"), TOOLS)
    assert (call, call.id) == (Call(tool, arguments), "id")


@pytest.mark.parametrize(
    ("name", "written", "said"),
    [
        (
            "write",
            {"path": "a", "content": "x", "append": True},
            "'append' was unexpected (at $). It takes path, content.",
        ),
        ("write", {"path": "a", "content": "x", "overwrite": False}, "'overwrite' was unexpected"),
        ("edit", {"path": "a", "old": "x", "new": "y", "dry_run": "true"}, "'dry_run' was unexpected"),
        ("bash", {"command": "ls", "env": {"A": "1"}}, "'env' was unexpected"),
        ("search", {"pattern": "x", "invert_match": True}, "'invert_match' was unexpected"),
        ("read", {"path": "a", "file_path": "b"}, "second value"),
        ("read", {"path": "a", "offset": "soon"}, "'integer'"),
        ("MultiEdit", {"file_path": "a", "edits": []}, "Call edit once for each change"),
        (EDITOR, {"command": "undo_edit", "path": "a"}, "one of view, create, str_replace, insert"),
        (EDITOR, {"command": "view", "path": "a", "view_range": [9, 2]}, "cannot be [9, 2]"),
        (EDITOR, {"command": "insert", "path": "a", "new_str": "x"}, "needs insert_line"),
        (EDITOR, {"command": "create", "path": "a"}, "needs file_text"),
    ],
)
def test_what_would_change_the_meaning_is_refused_in_one_line(name, written, said):
    with pytest.raises(ValueError, match=re.escape(said)) as refusal:
        interpreted(Call(name, written), TOOLS)
    assert "\n" not in str(refusal.value)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a", "1", "true", "[1, 2]", "view"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["content", "question"]), inner),
    max_leaves=3,
)
NAMES = [*habits.ARGUMENT_NAMES, *(name for each in habits.CONVERSIONS.values() for name in " ".join(each).split())]


@given(
    st.sampled_from([EDITOR, *(tool.name for tool in TOOLS)]), st.dictionaries(st.sampled_from(NAMES), JSON, max_size=3)
)
def test_any_call_either_fits_a_schema_or_is_refused(name, written):
    try:
        call = interpreted(Call(name, written), TOOLS)
    except ValueError:
        return
    (tool,) = (tool for tool in TOOLS if tool.name == call.name)
    assert arguments_mismatch(tool.parameters, call.arguments) == ""


def test_a_shaped_tool_has_only_the_actions_that_are_allowed():
    readers = [builtin.TOOLS[name].schema for name in ("read", "search")]
    editor, search = shown(readers, SHAPES["swe-agent"])
    assert (editor.name, search.name) == (EDITOR, "search")
    assert list(editor.parameters["properties"]) == ["command", "path", "view_range"]
    assert editor.parameters["properties"]["command"]["enum"] == ["view"]
    with pytest.raises(ValueError, match="not among the tools"):
        interpreted(Call(EDITOR, {"command": "create", "path": "a", "file_text": ""}), readers, SHAPES["swe-agent"])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_users_tool_with_a_built_in_name_is_left_as_it_is(shape):
    own = replace(STOCK, name="read")
    assert shown([own], SHAPES[shape]) == (own,)
    assert interpreted(Call("read", {"sku": "a"}), [own], SHAPES[shape]) == Call("read", {"sku": "a"})
