"""SmolLM2: a JSON list of calls inside one pair of <tool_call> tags.

Its template knows only text, so this dialect writes the tools, calls and results into the messages. That makes it
the fallback for any template that gives no form of its own.
"""

import json
from collections.abc import Sequence

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects.common.json_call import as_call, call_rule, read_tagged
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.grammar.gbnf import Grammar, literal
from inhouse.serving.grammar.schema import WHITESPACE
from inhouse.serving.wire import Json

OPENER = "<tool_call>"
CLOSER = "</tool_call>"
MARKS = Marks(OPENER, (CLOSER,))
TOOLS = """You have these tools:
<tools>{tools}</tools>

Call them in this format:
<tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]</tool_call>"""
FLAT = {"type", "properties", "required", "additionalProperties", "title", "description", "$schema"}
TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict"}


def present(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
    shown: list[Json] = []

    def add(role: str, text: str) -> None:
        if shown and shown[-1]["role"] == role:  # Many templates insist that roles alternate.
            text = f"{shown.pop()['content']}\n\n{text}"
        shown.append({"role": role, "content": text})

    for message in messages:
        made = [{"name": call.name, "arguments": call.arguments} for call in message.calls]
        written = f"{OPENER}{json.dumps(made, ensure_ascii=False)}{CLOSER}" if made else ""
        add("user" if message.role == "tool" else message.role, message.text + written)
    if tools:
        system = [shown.pop(0)["content"]] if shown[0]["role"] == "system" else []
        listing = TOOLS.format(tools=json.dumps([_brief(tool) for tool in tools], ensure_ascii=False))
        shown.insert(0, {"role": "system", "content": "\n\n".join([*system, listing])})
    return shown, []


def _brief(tool: Tool) -> Json:
    """Describe a tool by its arguments one by one, as SmolLM2 was trained.

    Shown a JSON Schema, the model writes one as its call.
    """
    schema = tool.parameters
    declared = schema.get("properties")
    required = schema.get("required", [])
    if isinstance(declared, dict) and isinstance(required, list) and schema.keys() <= FLAT:
        schema = {name: _argument(part, name in required) for name, part in declared.items()}
    return {"name": tool.name, "description": tool.description, "parameters": schema}


def _argument(schema: object, required: bool) -> Json:
    rest = dict(schema) if isinstance(schema, dict) else {}
    kind = _type(rest.pop("type", "any"))
    items = rest.get("items")
    if kind == "array" and isinstance(items, dict) and "type" in items:
        kind = f"List[{_type(items['type'])}]"
        if len(items) == 1:
            del rest["items"]
    about = {"description": rest.pop("description")} if "description" in rest else {}
    return {**about, "type": kind if required else f"{kind}, optional", **rest}


def _type(name: object) -> str:
    return " | ".join(map(_type, name)) if isinstance(name, list) else TYPES.get(str(name), str(name))


def calls(rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    space = rules.rule(WHITESPACE)
    call = call_rule(rules, tools)
    some = f'{call} ({space} "," {space} {call})*' if parallel else call
    # The model was trained to say "no call" with an empty list.
    inside = some if must_call else f"({some})?"
    return f'{space} "[" {space} {inside} {space} "]" {space} {literal(CLOSER)}'


def parse(text: str, tools: Sequence[Tool]) -> list[Call]:
    lists = read_tagged(text, OPENER, CLOSER)
    return [as_call(value) for values in lists for value in (values if isinstance(values, list) else [values])]
