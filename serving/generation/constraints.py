"""The grammar that a request's reply is decoded under."""

from collections.abc import Sequence
from typing import Literal

from inhouse.serving.chat import Request, Tool
from inhouse.serving.dialects import Dialect, grammar
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.dialects.derived.patterns import as_gbnf
from inhouse.serving.engines.protocol import Constraint
from inhouse.serving.grammar.gbnf import Grammar, either, literal, none_of, text_without
from inhouse.serving.grammar.schema import WHITESPACE, JsonRules, compilable

Thought = Literal["never", "possible", "open", "closed"]
"""Where the model's thinking stands as decoding starts. "never" is for a model that does not think."""
BREAKS = r'"\n"{0,2}'


def constraint(request: Request, dialect: Dialect, marks: Marks, thought: Thought, insist: bool) -> Constraint | None:
    """Return the constraint for a reply, or None if it needs none.

    Text is free of any grammar until a call opens, unless we `insist` that an answer begins at once.

    A grammar that holds from the first token has room for the thought, so the engine need not be stopped after it.
    """
    forbids_calls = bool(request.tools) and not request.callable
    must_call = request.must_call and bool(request.callable)
    tools = [compilable(tool) for tool in request.callable]
    if not (insist or must_call or forbids_calls or is_verbatim(request)):
        if not tools or marks.has_bare_calls:  # A bare call is decoded again once it is recognised.
            return None
        return Constraint(grammar(dialect, tools, request.parallel_calls, False), marks.trigger or marks.opener)
    rules = Grammar()
    calls = dialect.calls(rules, tools, request.parallel_calls, True) if tools else ""
    answers = [f"{_opening(rules, marks, tools)} {calls}"] if calls and request.code_block is None else []
    if not (must_call and answers):
        header = literal(marks.header.of_answer) if marks.header else ""
        answers.append(f"{header} {_text(rules, request, marks, calls)}")
    return Constraint(rules.text(f"{_thought(rules, marks, thought)} {either(answers)}"))


def is_verbatim(request: Request) -> bool:
    """Return whether the reply's text is JSON or code, in which no mark has any meaning."""
    return request.schema is not None or request.code_block is not None


def _opening(rules: Grammar, marks: Marks, tools: Sequence[Tool]) -> str:
    """Return the GBNF for the opener, and for the header that may stand before it."""
    patterns = [pattern for pattern in marks.header.of_call if pattern] if marks.header else []
    if not patterns:
        return literal(marks.opener)
    name = either(literal(tool.name) for tool in tools)
    header = either(as_gbnf(pattern, rules.rule(WHITESPACE), name) for pattern in patterns)
    return rules.rule(f"{header}? {literal(marks.opener)}")


def _text(rules: Grammar, request: Request, marks: Marks, calls: str) -> str:
    """Return the GBNF for a reply that begins with text: a block of code, a JSON value, or words before any calls."""
    if request.code_block is not None:
        # A model whose next token joins the third backtick to a line break is held to two, and must still end.
        start = "\n" if request.start else f"```{request.code_block}\n"
        end = "\n``"
        return rules.rule(f'{literal(start)} {text_without(end)} {literal(end)} "`"?')
    if request.schema is not None:
        return JsonRules(rules, request.schema).value(request.schema)
    if marks.has_bare_calls:
        first = none_of(f" \t\r\n{marks.think[0]}[{{")
        return rules.rule(rf"{first} [^\x00]*")
    # Denied its opener, a model would write the same call as bare JSON.
    first = none_of(f" \t\r\n{marks.opener[0]}{marks.think[0]}[{{")
    words = rules.rule(f"{first} {text_without(marks.opener)}")
    return either([words, f"{rules.rule(f'{words} {literal(marks.opener)}')} {calls}"]) if calls else words


def _thought(rules: Grammar, marks: Marks, thought: Thought) -> str:
    """Return the GBNF for the thought before an answer. It is one rule with its end mark, as a greedy lexer needs."""
    after = marks.closing.partition(marks.end_think)[2].strip()
    rest = f"{text_without(marks.end_think)} {literal(marks.end_think + after)} {BREAKS}"
    if thought == "possible":
        return rules.rule(f"{BREAKS} ({literal(marks.think)} {rest})?")
    if thought == "open":
        return rules.rule(rest)
    return BREAKS if thought == "closed" else ""
