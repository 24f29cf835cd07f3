"""The XML of Qwen3-Coder and of Qwen3.5 and later."""

import re
from collections.abc import Sequence

from inhouse.serving.chat import Tool
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.dialects.common.raw_arguments import CallReader, Tags, arguments_rule
from inhouse.serving.grammar.gbnf import Grammar, either, literal
from inhouse.serving.grammar.schema import WHITESPACE
from inhouse.serving.wire import for_template

MARKS = Marks("<tool_call>", "</tool_call>")
TAGS = Tags("parameter=", (">\n",), "\n</parameter>", next_tag=("\n<",), not_in_key=">\n")
END_CALL = "</function>\n</tool_call>"
parse = CallReader(
    head=re.compile(r"<tool_call>\n<function=([^\n]+)>\n"),
    argument=re.compile(r"<parameter=([^\n]*)>\n(.*?)\n</parameter>\n", re.DOTALL),
    end=END_CALL,
    bad_head="a call starts with <tool_call> and <function=NAME>.",
    bad_end="a call ends with </function> and </tool_call>.",
).parse
present = for_template


def calls(rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    functions = (f"{literal(tool.name + '>')} {arguments_rule(rules, tool, TAGS)}" for tool in tools)
    call = rules.rule(rf'"\n<function=" {either(functions)} {literal(END_CALL[1:])}')
    space = rules.rule(WHITESPACE)
    return f"{call} ({space} {literal(MARKS.opener)} {call})* {space}" if parallel else call
