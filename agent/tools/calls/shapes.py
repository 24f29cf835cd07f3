"""The shapes in which a model can be shown the built-in tools. Its profile names one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from inhouse.agent.tools.definition import BuiltInSchema
from inhouse.models.profile import ToolShape
from inhouse.serving.chat import Schema, Tool

COMMAND = "command"
"""The parameter that chooses among the actions of a tool that has several."""


@dataclass(frozen=True)
class Action:
    """One of our tools, as a shaped tool offers it."""

    tool: str
    arguments: Mapping[str, str]
    """Our name for each argument that the model is shown. It may be one that `habits.CONVERSIONS` turns into ours."""
    command: str = ""
    implied: Mapping[str, Any] = field(default_factory=dict)
    """Our arguments where the model gives none."""
    needs: Collection[str] = ()
    """The arguments that this action cannot do without, although others of its tool can."""


@dataclass(frozen=True)
class ShapedTool:
    """A tool that the model sees in the place of one or more of ours."""

    name: str
    description: str
    actions: Sequence[Action]
    parameters: Mapping[str, Schema] = field(default_factory=dict)
    """What is added to the schema of each parameter, which is otherwise ours without its description.

    An entry with a type is the whole schema.
    """


@dataclass(frozen=True)
class Shape:
    tools: Sequence[ShapedTool] = ()
    """A built-in tool that none of these stands for is shown as it is."""
    plain_results: bool = False
    """Whether results are bare text, without line numbers or suggestions."""


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


MINIMAL = (
    ShapedTool(
        "read",
        "Show a file, optionally from a line on, or list a folder.",
        [Action("read", {"path": "path", "line": "offset"})],
    ),
    ShapedTool(
        "search",
        "Find and count the lines that match a regular expression.",
        [Action("search", _same("pattern", "path"))],
    ),
    ShapedTool(
        "edit",
        "Replace the one place in a file that has the text old with new. An empty old adds new at the end.",
        [Action("edit", _same("path", "old", "new"))],
    ),
    ShapedTool("write", "Create a file, or replace all of it.", [Action("write", _same("path", "content"))]),
    ShapedTool(
        "bash",
        "Run a shell command in the project's folder. There is no network.",
        [Action("bash", _same("command", "outside", "background"))],
        {
            "outside": {"description": "Run on the host, as docker or git push must."},
            "background": {"description": "Start a server or a long command, to poll later."},
        },
    ),
)
"""The few short tools that the aids for small models were measured with."""
SWE_AGENT_EDITOR = ShapedTool(
    "str_replace_editor",
    "View, create and edit files. view shows a file with numbered lines, or lists a folder. "
    "For str_replace, old_str must match one place in the file, without the line numbers.",
    [
        Action("read", {"path": "path", "view_range": "range"}, "view"),
        Action("write", {"path": "path", "file_text": "content"}, "create", needs=["file_text"]),
        Action(
            "edit", {"path": "path", "old_str": "old", "new_str": "new"}, "str_replace", {"new": ""}, needs=["old_str"]
        ),
        Action(
            "edit",
            {"path": "path", "insert_line": "after_line", "new_str": "new"},
            "insert",
            {"old": ""},
            needs=["insert_line", "new_str"],
        ),
    ],
    {
        "path": {"description": "The file or folder."},
        "view_range": {
            "type": "array",
            "items": {"type": "integer"},
            "description": "For view: the first and last line, such as [10, 40]. -1 is the end.",
        },
        "file_text": {"description": "For create: the whole content."},
        "old_str": {"description": "For str_replace: the text to replace."},
        "new_str": {"description": "For str_replace and insert: the new text."},
        "insert_line": {"type": "integer", "description": "For insert: the line after which new_str goes."},
    },
)
SHAPES: Mapping[ToolShape, Shape] = {
    "standard": Shape(),
    "minimal": Shape(MINIMAL, plain_results=True),
    "swe-agent": Shape([SWE_AGENT_EDITOR]),
}


def shown(tools: Sequence[Tool], shape: Shape) -> tuple[Tool, ...]:
    """Return the tools as the model sees them. A shaped tool has only the actions whose own tool is among them."""
    built_in = {tool.name: tool for tool in tools if isinstance(tool, BuiltInSchema)}
    stand_ins = {action.tool: shaped for shaped in shape.tools for action in shaped.actions}
    found: dict[str, Tool] = {}
    for tool in tools:
        if isinstance(tool, BuiltInSchema):
            tool = _schema_of(stand_ins[tool.name], built_in) if tool.name in stand_ins else _listed(tool)
        found.setdefault(tool.name, tool)
    return tuple(found.values())


def _listed(tool: BuiltInSchema) -> Tool:
    properties = {name: schema for name, schema in tool.parameters["properties"].items() if name not in tool.unlisted}
    return replace(tool, parameters={**tool.parameters, "properties": properties})


def _schema_of(shaped: ShapedTool, built_in: Mapping[str, Tool]) -> Tool:
    actions = [action for action in shaped.actions if action.tool in built_in]
    properties: dict[str, Schema] = {}
    if commands := [action.command for action in actions if action.command]:
        properties[COMMAND] = {"type": "string", "enum": commands, "description": "What to do."}
    for action in actions:
        ours = built_in[action.tool].parameters["properties"]
        for name, our_name in action.arguments.items():
            added = shaped.parameters.get(name, {})
            if our_name in ours or "type" in added:
                schema = added if "type" in added else ours[our_name]
                properties[name] = {key: value for key, value in schema.items() if key != "description"} | {**added}

    def is_required(name: str) -> bool:
        return all(action.arguments.get(name) in built_in[action.tool].parameters["required"] for action in actions)

    required = [name for name in properties if (commands and name == COMMAND) or is_required(name)]
    parameters = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return Tool(shaped.name, shaped.description, parameters)
