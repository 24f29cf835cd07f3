"""GBNF for JSON strings: constants, lengths, and keys other than the declared ones."""

import itertools
import json
from collections.abc import Collection, Iterable

from inhouse.serving.grammar.gbnf import Grammar, either, literal, none_of

MAX_LENGTH = 256
MAX_KEY_LENGTH = 64
MAX_CONSTANT = 4096
QUOTE = r'"\""'
PLAIN = r'[^"\\\x00-\x1F]'
ESCAPE = r'"\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4})'
STRING = f"{QUOTE} ({PLAIN} | {ESCAPE})* {QUOTE}"
CODE_POINT = r'"\\u" [0-9a-fA-F]{4} ("\\u" [dD] [c-fC-F] [0-9a-fA-F]{2})?'
"""The GBNF for one escaped character, which may be two escaped surrogates."""
CHARACTER = rf'{PLAIN} | "\\" ["\\/bfnrt] | {CODE_POINT}'


def is_plain(char: str) -> bool:
    """Return whether `char` can stand unescaped in a JSON string."""
    return char >= " " and char not in '"\\' and not "\ud800" <= char <= "\udfff"


def constant_string(text: str) -> str:
    """Return the GBNF for `text` as a JSON string, with the escapes that JSON writers use.

    Nobody escapes an ASCII letter.
    """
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
    spellings = [char, escape, capitals] if is_plain(char) else [escape, capitals]
    return either(map(literal, spellings))


def string_of_length(grammar: Grammar, least: int, most: int | None) -> str:
    if most is not None and not least <= most <= MAX_LENGTH:
        most = None
    least = min(least, MAX_LENGTH)
    if not least and most is None:
        return grammar.rule(STRING)
    return grammar.rule(f"{QUOTE} {grammar.repeat(CHARACTER, least, most)} {QUOTE}")


def string_except(grammar: Grammar, keys: Iterable[str]) -> str:
    """Return a rule for any string but `keys`, as they are usually written.

    Without it, a declared key could take any value by passing as an unknown one.
    """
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
