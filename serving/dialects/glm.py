"""GLM: a name, then keys and values in tags. 4.6 puts each on a line of its own, and 4.7 does not."""

import re
from collections.abc import Sequence

from inhouse.serving.chat import Call, Tool
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.dialects.common.raw_arguments import Tags, arguments_rule, typed_call
from inhouse.serving.grammar.gbnf import Grammar, either, literal
from inhouse.serving.grammar.schema import WHITESPACE
from inhouse.serving.wire import for_template

MARKS = Marks("<tool_call>", "</tool_call>", closing="</think>")
TAGS = Tags(
    "arg_key>",
    ("</arg_key>\n<arg_value>", "</arg_key><arg_value>"),
    "</arg_value>",
    next_tag=("<", "\n<", "\n\n<"),
    not_in_key="<\n",
)
HEAD = re.compile(r"<tool_call>([^<\n]+)\n*")
ARGUMENT = re.compile(r"<arg_key>(.*?)</arg_key>\n?<arg_value>(.*?)</arg_value>\n*", re.DOTALL)
present = for_template


def calls(rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    functions = (f"{literal(tool.name)} {arguments_rule(rules, tool, TAGS)}" for tool in tools)
    call = rules.rule(f"{either(functions)} {literal(MARKS.closer[1:])}")
    space = rules.rule(WHITESPACE)
    return f"{call} ({space} {literal(MARKS.opener)} {call})* {space}" if parallel else call


def parse(text: str, tools: Sequence[Tool]) -> list[Call]:
    found = []
    while text := text.strip():
        head = HEAD.match(text)
        if not head:
            raise ValueError("a call starts with <tool_call> and the tool's name.")
        raw = {}
        at = head.end()
        while argument := ARGUMENT.match(text, at):
            raw[argument[1]] = argument[2]
            at = argument.end()
        if not text.startswith(MARKS.closer, at):
            raise ValueError("a call has <arg_key> and <arg_value> pairs, and ends with </tool_call>.")
        found.append(typed_call(head[1], raw, tools))
        text = text[at + len(MARKS.closer) :]
    return found
