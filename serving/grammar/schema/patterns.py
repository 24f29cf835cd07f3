"""GBNF for the JSON strings that match a simple, anchored regular expression, or a common format."""

import itertools
import json
import re
from re import _parser  # type: ignore[attr-defined]  # It reads a pattern as validation will.
from typing import Any

from inhouse.serving.grammar.gbnf import Grammar, either, literal
from inhouse.serving.grammar.schema.strings import CHARACTER, CODE_POINT, QUOTE, is_plain

MAX_PATTERN = 1000
MAX_GROUPS = 40
MAX_WEIGHT = 600
SET_OPERATIONS = re.compile(r"\[\[|\[:|--|&&|~~|\|\|")
"""Matches what regular expression engines read differently within brackets."""
DATE = "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]:([0-5][0-9]|60)(\.[0-9]+)?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])"
OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
FORMATS = {
    "date": f"^{DATE}$",
    "time": f"^{TIME}$",
    "date-time": f"^{DATE}[Tt]{TIME}$",
    "uuid": "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
    "ipv4": rf"^{OCTET}(\.{OCTET}){{3}}$",
}
"""The pattern of each format that has a bounded shape.

A model that must still write an "@" or a ":" may run on instead of stopping.
"""
OTHER = 128
"""The code that stands for all characters beyond ASCII, which are allowed or refused together."""
EVERYTHING = frozenset(range(OTHER + 1))


class _TooHard(Exception):
    pass


def string_matching(grammar: Grammar, pattern: str) -> str | None:
    """Return a rule for the JSON strings that match `pattern`, or None if the pattern is left to validation."""
    too_large = len(pattern) > MAX_PATTERN or pattern.count("(") > MAX_GROUPS  # llama.cpp limits how deep rules chain.
    if too_large or not pattern.startswith("^") or SET_OPERATIONS.search(pattern):
        return None
    try:
        parsed = _parser.parse(pattern)
        if parsed.state.flags != re.UNICODE or parsed[0] != (_parser.AT, _parser.AT_BEGINNING):
            return None
        closed = parsed[-1] == (_parser.AT, _parser.AT_END)
        body, weight = _sequence(grammar, parsed[1:-1] if closed else parsed[1:])
    except (_TooHard, re.error, OverflowError, RecursionError, ValueError):
        return None
    rest = "" if closed else grammar.repeat(CHARACTER, 0, None)
    return grammar.rule(f"{QUOTE} {body} {rest} {QUOTE}") if weight <= MAX_WEIGHT else None


def _sequence(grammar: Grammar, nodes: Any) -> tuple[str, int]:
    """Return an expression, and its length once the repetitions are written out."""
    parts = [_node(grammar, str(kind), argument) for kind, argument in nodes]
    return " ".join(body for body, _ in parts) or '""', sum(weight for _, weight in parts)


def _node(grammar: Grammar, kind: str, argument: Any) -> tuple[str, int]:
    match kind, argument:
        case "SUBPATTERN", (_, 0, 0, nodes):
            return _sequence(grammar, nodes)
        case "BRANCH", (_, options):
            parts = [_sequence(grammar, nodes) for nodes in options]
            return grammar.rule(either(body for body, _ in parts)), sum(weight for _, weight in parts)
        case "MAX_REPEAT" | "MIN_REPEAT", (least, most, nodes):
            most = None if most == _parser.MAXREPEAT else most
            body, weight = _sequence(grammar, nodes)
            weight *= most or least + 1
            # To llama.cpp, a repeated part that may be empty is left recursion.
            if weight > MAX_WEIGHT or (most != 1 and not nodes.getwidth()[0]):
                raise _TooHard
            return grammar.repeat(body, least, most), weight
    return _one_of(grammar, _codes(kind, argument)), 1


def _codes(kind: str, argument: Any) -> frozenset[int]:
    """Return the codes of the characters that a node of a parsed pattern matches."""
    match kind, argument:
        case "ANY", _:
            return EVERYTHING - {ord("\n")}
        case "LITERAL", code:
            return frozenset({min(code, OTHER)})
        case "NOT_LITERAL", code:
            return EVERYTHING - {code} | {OTHER}
        case "RANGE", (first, last):
            return frozenset(range(min(first, OTHER), min(last, OTHER) + 1))
        case "IN", [(_parser.NEGATE, _), *members]:
            return EVERYTHING - _codes("IN", members) | {OTHER}
        case "IN", members:
            return frozenset().union(*(_codes(str(kind), argument) for kind, argument in members))
    raise _TooHard  # Lookarounds, back references, and classes such as \d, whose meaning differs between engines.


def _one_of(grammar: Grammar, codes: frozenset[int]) -> str:
    chars = [chr(code) for code in sorted(codes - {OTHER})]
    plain = {ord(char) for char in chars if is_plain(char)}
    options = [literal(r"\/" if char == "/" else json.dumps(char)[1:-1]) for char in chars if char in '"\\/\b\f\n\r\t']
    if OTHER in codes:
        options.append(f"[^{_ranges(set(range(OTHER)) - plain)}]")
    elif plain:
        options.append(f"[{_ranges(plain)}]")
    if OTHER in codes or any(char < " " or char == "\x7f" for char in chars):
        options.append(CODE_POINT)
    return grammar.rule(" | ".join(options))


def _ranges(codes: set[int]) -> str:
    """Return `codes` as the inside of a character class, with neighbours joined into ranges."""
    ranges = []
    for _, run in itertools.groupby(enumerate(sorted(codes)), lambda pair: pair[1] - pair[0]):
        first, *rest = (f"\\x{code:02X}" for _, code in run)
        ranges.append(f"{first}-{rest[-1]}" if rest else first)
    return "".join(ranges)
