"""GBNF for JSON strings: constants, lengths, keys other than the declared ones, and runs of a file's lines."""

import itertools
import json
from collections.abc import Collection, Iterable, Sequence

from inhouse.serving.grammar.gbnf import Grammar, either, literal, none_of

MAX_LENGTH, MAX_KEY_LENGTH, MAX_CONSTANT = 256, 64, 4096
QUOTE = r'"\""'
PLAIN = r'[^"\\\x00-\x1F]'
ESCAPE = r'"\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4})'
STRING = f"{QUOTE} ({PLAIN} | {ESCAPE})* {QUOTE}"
CODE_POINT = r'"\\u" [0-9a-fA-F]{4} ("\\u" [dD] [c-fC-F] [0-9a-fA-F]{2})?'
"""Two escaped surrogates make one character."""
CHARACTER = rf'{PLAIN} | "\\" ["\\/bfnrt] | {CODE_POINT}'


def is_plain(char: str) -> bool:
    """Whether it can stand unescaped in a JSON string."""
    return char >= " " and char not in '"\\' and not "\ud800" <= char <= "\udfff"


def constant_string(text: str) -> str:
    """With the escapes that JSON writers use: nobody escapes an ASCII letter."""
    if len(text) > MAX_CONSTANT:
        return STRING
    parts: list[str] = []
    for simple, run in itertools.groupby(text, lambda char: is_plain(char) and char < "\x7f" and char != "/"):
        chars = "".join(run)
        parts += [literal(chars)] if simple else map(_spellings, chars)
    return " ".join([QUOTE, *parts, QUOTE]) if len(parts) != 1 or parts[0][0] == "(" else literal(f'"{text}"')


def _spellings(char: str) -> str:
    escape = r"\/" if char == "/" else json.dumps(char)[1:-1]
    capitals = escape.upper().replace(r"\U", r"\u") if escape.startswith(r"\u") else escape
    return either(map(literal, [*[char] * is_plain(char), escape, capitals]))


def string_of_length(grammar: Grammar, least: int, most: int | None) -> str:
    least, most = min(least, MAX_LENGTH), most if most is not None and least <= most <= MAX_LENGTH else None
    if not least and most is None:
        return grammar.rule(STRING)
    return grammar.rule(f"{QUOTE} {grammar.repeat(CHARACTER, least, most)} {QUOTE}")


def string_except(grammar: Grammar, keys: Iterable[str]) -> str:
    """Any string but these, as they are usually written. Or a declared key could take any value, as an unknown one."""
    rest = grammar.rule(f"({PLAIN} | {ESCAPE})* {QUOTE}")
    escaped = grammar.rule(f"{ESCAPE} {rest}")

    def avoiding(ends: Collection[str]) -> str:
        groups = {first: [end[1:] for end in run] for first, run in itertools.groupby(ends, lambda end: end[:1])}
        options = [] if groups.pop("", None) else [QUOTE]
        options += [f"{PLAIN[:-1]}{none_of(''.join(groups))[2:]} {rest}", escaped]
        options += [f"{literal(first)} {avoiding(group)}" for first, group in groups.items()]
        return grammar.rule(" | ".join(options))

    avoided = sorted(key for key in keys if len(key) <= MAX_KEY_LENGTH and all(map(is_plain, key)))
    return grammar.rule(f"{QUOTE} {avoiding(avoided)}" if avoided else STRING)


def run_of_lines(grammar: Grammar, lines: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return literal(json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode())

    starts, rest = [], ""
    for line in reversed(lines):
        if line.strip():
            starts.append(f"{escaped(line.lstrip())} {rest}")
        rest = grammar.rule(f"({escaped(chr(10) + line)} {rest})?")
    return grammar.rule(f"{QUOTE} {either(starts)} {QUOTE}" if starts else STRING)
