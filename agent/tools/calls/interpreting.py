"""Turning a call as the model wrote it into a call of one of our tools, or saying in a line why that cannot be."""

import contextlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from inhouse.agent.tools.calls import habits
from inhouse.agent.tools.calls.habits import Arguments, folded, is_among, parsed
from inhouse.agent.tools.calls.shapes import COMMAND, SHAPES, SWE_AGENT_EDITOR, Shape, ShapedTool, shown
from inhouse.agent.tools.definition import BuiltInSchema
from inhouse.models.profile import ToolShape
from inhouse.serving.chat import Call, Reply, Request, Schema, Tool
from inhouse.serving.grammar.schema import arguments_mismatch

PREFIXES = ("functions.", "mcp__")
WRONG_FORM = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


def shaped_request(request: Request, shape_name: ToolShape) -> Request:
    """Return the request with its tools in a shape. Its reply is to go through `interpreted_reply`."""
    shape = SHAPES[shape_name]
    return replace(
        request,
        tools=shown(request.tools, shape),
        allowed=None if request.allowed is None else shown(request.allowed, shape),
        interpret=lambda call: interpreted(call, request.callable, shape),
    )


def interpreted_reply(request: Request, reply: Reply) -> Reply:
    """Return the reply with our calls in its message, and the model's own beside it if they differ."""
    assert request.interpret
    written = reply.message.calls
    calls = tuple(map(request.interpret, written))
    if repr(calls) == repr(written):  # Equality would take 1 for 1.0 or true, which a template writes otherwise.
        return reply
    return replace(reply, message=replace(reply.message, calls=calls), written=written)


def interpreted(call: Call, tools: Sequence[Tool], shape: Shape = SHAPES["standard"]) -> Call:
    """Return the call of one of `tools` that `call` stands for. Raise ValueError with what to tell the model."""
    by_name = {tool.name: tool for tool in tools}
    stand_ins = {shaped.name: shaped for shaped in (SWE_AGENT_EDITOR, *shape.tools) if shaped.name not in by_name}
    name = _tool_name(call.name, [*by_name, *stand_ins])
    arguments = parsed(call.arguments)
    if not isinstance(arguments, Mapping):
        raise ValueError(f"{call.name}: its arguments are not a JSON object.")
    shown_as = name
    if name in stand_ins:
        name, arguments = _chosen_action(stand_ins[name], arguments)
    visible = {tool.name: tool for tool in shown(tools, shape)}
    if name not in by_name:
        advice = next((text for names, text in habits.ADVICE.items() if is_among(call.name, names)), "")
        raise ValueError(f"{call.name!r} is not among the tools ({', '.join(visible)}). {advice}".rstrip())
    tool = by_name[name]
    is_built_in = isinstance(tool, BuiltInSchema)
    if not is_built_in and not arguments_mismatch(tool.parameters, arguments):
        return Call(name, arguments, call.id)
    try:
        arguments = _our_arguments(tool, arguments)
    except ValueError as error:
        fault = str(error)
    else:
        fault = arguments_mismatch(tool.parameters, arguments)
    if not fault:
        return Call(name, arguments, call.id)
    if is_built_in:
        fault += f" It takes {', '.join(visible.get(shown_as, tool).parameters['properties'])}."
    raise ValueError(f"{call.name}: {fault}")


def _tool_name(name: str, known: Collection[str]) -> str:
    """Return the known name that `name` stands for, or else `name`."""
    if name in known:
        return name
    bare = name
    for prefix in PREFIXES:
        bare = bare.removeprefix(prefix)
    alike = [each for each in known if folded(each) == folded(bare)]
    alike = alike or [each for each in known if is_among(bare, habits.TOOL_NAMES.get(each, ""))]
    return alike[0] if len(alike) == 1 else name


def _chosen_action(shaped: ShapedTool, given: Mapping[str, Any]) -> tuple[str, Arguments]:
    """Return the tool and the arguments that a call of a shaped tool stands for."""
    action = next((each for each in shaped.actions if each.command in ("", given.get(COMMAND))), None)
    if not action:
        raise ValueError(f"{shaped.name}: {COMMAND} is one of {', '.join(each.command for each in shaped.actions)}.")
    arguments = {}
    for name, value in given.items():
        is_filler = name in shaped.parameters and name not in action.arguments and not value
        if value is not None and not is_filler and not (action.command and name == COMMAND):
            arguments[action.arguments.get(name, name)] = value
    taken = {_our_name(name, [*action.arguments.values(), *action.implied]) for name in arguments}
    if missing := [name for name in action.needs if action.arguments[name] not in taken]:
        raise ValueError(f"{shaped.name}: {action.command} needs {' and '.join(missing)}.")
    return action.tool, arguments | {name: value for name, value in action.implied.items() if name not in taken}


def _our_name(name: str, parameters: Collection[str]) -> str:
    """Return the parameter that an argument's name stands for, or an empty string."""
    if name in parameters:
        return name
    alike = [each for each in parameters if folded(each) == folded(name)]
    alike += [each for each in parameters if is_among(name, habits.ARGUMENT_NAMES.get(each, ""))]
    return alike[0] if alike else ""


def _our_arguments(tool: Tool, given: Mapping[str, Any]) -> Arguments:
    """Give the arguments the names and the types of the tool's parameters, and drop those that change nothing."""
    properties = tool.parameters.get("properties")
    if not isinstance(properties, Mapping):
        return dict(given)
    habits_of = tool.name if isinstance(tool, BuiltInSchema) else ""
    required = tool.parameters.get("required")
    arguments: Arguments = {}
    others: Arguments = {}
    for name, value in given.items():
        ours = _our_name(name, properties)
        if not ours:
            others[name] = value
            continue
        is_optional = not (isinstance(required, list) and ours in required)
        if is_optional and (value is None or (habits_of and value == "")):
            continue
        if adjust := habits.ADJUSTMENTS.get((habits_of, ours)):
            with contextlib.suppress(*WRONG_FORM):  # The schema's check says what is wrong.
                value = adjust(value)
        value = _typed(value, properties[ours])
        if arguments.setdefault(ours, value) != value:
            raise ValueError(f"{name!r} gives {ours} a second value.")
    for name, value in others.items():
        conversions = habits.CONVERSIONS.get(habits_of, {})
        convert = next((function for names, function in conversions.items() if is_among(name, names)), None)
        if convert and value not in (None, "", []):
            try:
                arguments |= convert(parsed(value), arguments)
            except WRONG_FORM:
                raise ValueError(f"{name} cannot be {json.dumps(value)[:60]} here.") from None
        elif tool.parameters.get("additionalProperties") is not False or not _changes_nothing(name, parsed(value)):
            arguments[name] = value
    if habits_of == "read" and not arguments:  # It is another agent's tool that lists the project's folder.
        return {"path": "."}
    return arguments


def _changes_nothing(name: str, value: object) -> bool:
    if value in (None, "", [], {}) or is_among(name, habits.REMARKS):
        return True
    value = value.lower() if isinstance(value, str) else value
    return any(is_among(name, names) and value in usual for names, usual in habits.USUAL_VALUES.items())


def _typed(value: object, schema: Schema | bool) -> object:
    """Return a value in the type that its schema wants, if it is plainly the same value."""
    if not isinstance(schema, Mapping):
        return value
    kinds = _types_of(schema)
    if "string" not in kinds:
        value = parsed(value) if kinds else value
    elif len(kinds) == 1 and isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if kinds == {"boolean"} and value in (0, 1):
        return bool(value)
    return value


def _types_of(schema: Schema) -> set[str]:
    """Return the JSON types that a schema names, apart from null."""
    named = schema.get("type")
    kinds = set(map(str, named)) if isinstance(named, list) else {str(named or "null")}
    alternatives = schema.get("anyOf")
    for alternative in alternatives if isinstance(alternatives, list) else ():
        if isinstance(alternative, Mapping):
            kinds |= _types_of(alternative)
    return kinds - {"null"}
