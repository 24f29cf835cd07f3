"""Calls that a server has left in a reply's text, because it has no parser for the model or that parser missed them.

A call counts only if nothing but calls follows it. Otherwise it is quoted, as it is in a code fence or a sentence.
"""

import contextlib
import json
import re
from collections.abc import Sequence

from inhouse.serving.chat import Call, Tool
from inhouse.serving.dialects import smollm2
from inhouse.serving.dialects.derived.form import CallForm
from inhouse.serving.dialects.derived.tagged_arguments import TaggedArguments

OPENER = "<tool_call>"
CLOSER = "</tool_call>"
QWEN_XML = CallForm(
    OPENER,
    before_name="\n<function=",
    after_name=">\n",
    arguments=TaggedArguments("<parameter=", (">\n",), "\n</parameter>"),
    after_arguments=f"</function>\n{CLOSER}",
    separator=f"{OPENER}\n<function=",
)
GLM = CallForm(
    OPENER,
    before_name="",
    after_name="\n",
    arguments=TaggedArguments("<arg_key>", ("</arg_key>\n<arg_value>",), "</arg_value>"),
    after_arguments=CLOSER,
    separator=OPENER,
)
START = re.compile(r"(?:^|(?<=[.!。]))[ \t]*(?:<tool_call>\s*(?:[{\[<]|[\w-]+\s*<)|<function=)", re.MULTILINE)
FENCE = re.compile(r"^[ \t]*(?:```|~~~)", re.MULTILINE)
WHOLLY_FENCED = re.compile(r"```(?:json|xml|tool_call)?[ \t]*\r?\n(.*)\n```", re.DOTALL)
FUNCTION = re.compile(r"\s*(?:<tool_call>\s*)?<function=([^>\n]+)>")
PARAMETER = re.compile(r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>(?=\s*(?:<parameter=|</function>))", re.DOTALL)
FUNCTION_END = re.compile(r"\s*</function>\s*(?:</tool_call>\s*)?")
DECODER = json.JSONDecoder(strict=False)


def split_calls(text: str, tools: Sequence[Tool]) -> tuple[str, list[Call]]:
    """Return the words before the calls that end a text, and those calls. Raise ValueError if they are malformed."""
    text = text.strip()
    fenced = WHOLLY_FENCED.fullmatch(text)
    whole = fenced[1].strip() if fenced and not FENCE.search(fenced[1]) else text
    if calls := _bare_json(whole, tools):
        return "", calls
    starts = (match.start() for match in START.finditer(whole))
    start = next((at for at in starts if len(FENCE.findall(whole, 0, at)) % 2 == 0), None)
    if start is None:
        return text, []
    words = whole[:start].strip()
    tagged = whole[start:].strip()
    try:
        return words, _tagged(tagged, tools)
    except ValueError:
        after_last_tag = re.split(r"</tool_call>|</function>", tagged)[1:]
        if words and after_last_tag and after_last_tag[-1]:
            return text, []
        raise


def _tagged(text: str, tools: Sequence[Tool]) -> list[Call]:
    if FUNCTION.match(text):
        return QWEN_XML.parse(_as_qwen_writes_it(text), tools)
    if not text.endswith(CLOSER):  # Some servers stop at the closer, and leave it out.
        text += CLOSER
    is_json = text.removeprefix(OPENER).lstrip().startswith(("{", "["))
    return smollm2.parse(text, tools) if is_json else GLM.parse(text, tools)


def _as_qwen_writes_it(text: str) -> str:
    """Return XML calls with the outer tags and the line breaks that a model without a grammar may leave out."""
    parts = []
    at = 0
    while at < len(text):
        function = FUNCTION.match(text, at)
        if not function:
            raise ValueError("nothing may follow a call but another call.")
        parts.append(f"{OPENER}\n<function={function[1]}>\n")
        at = function.end()
        while parameter := PARAMETER.match(text, at):
            parts.append(f"<parameter={parameter[1]}>\n{parameter[2]}\n</parameter>\n")
            at = parameter.end()
        end = FUNCTION_END.match(text, at)
        if not end:
            raise ValueError("a parameter ends with </parameter>, and a call with </function>.")
        parts.append(f"</function>\n{CLOSER}\n")
        at = end.end()
    return "".join(parts)


def _bare_json(text: str, tools: Sequence[Tool]) -> list[Call]:
    """Return the calls of a text that is nothing but calls as JSON, and otherwise none."""
    values = []
    while text.startswith(("{", "[")):
        try:
            value, end = DECODER.raw_decode(text)
        except (ValueError, RecursionError):
            if re.match(r'\[?\s*\{\s*"name":\s*"[\w-]+",\s*"arguments"', text):
                raise ValueError("it is not valid JSON.") from None
            return []
        values += value if isinstance(value, list) else [value]
        text = text[end:].lstrip()
    calls = [call for value in values if (call := _json_call(value, tools))]
    if not calls or len(calls) < len(values):
        return []
    if text:
        raise ValueError("it came as plain text, and was not run. Make the call again, with nothing after it.")
    return calls


def _json_call(value: object, tools: Sequence[Tool]) -> Call | None:
    match value:
        case {"function": dict(function)}:
            return _json_call(function, tools)
        case {"name": str(name), "arguments": dict(arguments)}:
            return Call(name, arguments)
        case {"name": str(name), "arguments": str(arguments)}:
            with contextlib.suppress(ValueError):
                return Call(name, json.loads(arguments))
        case {"name": str(name), "parameters": dict(arguments)} if any(tool.name == name for tool in tools):
            return Call(name, arguments)  # Llama's form. With another name, it is the description of a tool.
    return None
