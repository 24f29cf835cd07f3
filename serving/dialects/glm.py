"""GLM: a name, then keys and values in tags. 4.6 puts each on a line of its own, and 4.7 does not."""

import re
from collections.abc import Sequence

from inhouse.serving.chat import Tool
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.dialects.common.raw_arguments import CallReader, Tags, arguments_rule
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
parse = CallReader(
    head=re.compile(r"<tool_call>([^<\n]+)\n*"),
    argument=re.compile(r"<arg_key>(.*?)</arg_key>\n?<arg_value>(.*?)</arg_value>\n*", re.DOTALL),
    end=MARKS.closer,
    bad_head="a call starts with <tool_call> and the tool's name.",
    bad_end="a call has <arg_key> and <arg_value> pairs, and ends with </tool_call>.",
).parse
present = for_template


def calls(rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    functions = (f"{literal(tool.name)} {arguments_rule(rules, tool, TAGS)}" for tool in tools)
    call = rules.rule(f"{either(functions)} {literal(MARKS.closer[1:])}")
    space = rules.rule(WHITESPACE)
    return f"{call} ({space} {literal(MARKS.opener)} {call})* {space}" if parallel else call
