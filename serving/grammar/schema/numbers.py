"""GBNF for JSON numbers within bounds. A bound that is too long to spell out is left to validation."""

import functools
import itertools
import json
import math
from decimal import Decimal

from inhouse.serving.chat import Schema
from inhouse.serving.grammar.gbnf import Grammar, either, literal

MAX_BOUND_DIGITS = 20
WHOLE = '"-"? ("0" | [1-9] [0-9]{0,30})'
FRACTION = '("." [0-9]{1,30})?'
ZEROS = '("." "0"{1,30})?'
NUMBER = f'{WHOLE} {FRACTION} ([eE] ("+" | "-")? [0-9]{{1,3}})?'
INTEGER = f'{WHOLE} {ZEROS} ([eE] "+"? [0-9]{{1,2}})?'


def constant_number(value: float) -> str:
    written = literal(json.dumps(value))
    if value != int(value):
        return written
    spellings = [f'"{int(value)}" {ZEROS}']
    if "e" in written:
        spellings.append(written)
    return either(spellings)


def number_rule(grammar: Grammar, branch: Schema) -> str:
    whole = branch["type"] == "integer"
    low = _bound(branch, "minimum", 1)
    high = _bound(branch, "maximum", -1)
    if (low is None and high is None) or (low is not None and high is not None and low > high):
        return grammar.rule(INTEGER if whole else NUMBER)
    options = []
    if high is None or high >= 0:
        options.append(_unsigned(grammar, max(low or 0, 0), high, whole))
    # Negative zero is valid wherever zero is, but after its sign a model could write nothing else.
    if low is None or low < 0:
        options.append('"-" ' + _unsigned(grammar, max(-(high or 0), 0), None if low is None else -low, whole))
    return grammar.rule(either(options))


def _bound(branch: Schema, keyword: str, inward: int) -> Decimal | None:
    """Return the tighter of the two bounds on one side. Only integers are kept off an exclusive bound itself."""
    bounds = []
    for key in branch.keys() & {keyword, "exclusive" + keyword.title()}:
        bound = branch[key] * inward
        if branch["type"] == "integer":
            bound = math.ceil(bound) if key == keyword else math.floor(bound) + 1
        if abs(bound) < 10**MAX_BOUND_DIGITS and len(f"{Decimal(str(bound)):f}") <= MAX_BOUND_DIGITS + 2:
            bounds.append(Decimal(str(bound)))
    return max(bounds) * inward if bounds else None


def _unsigned(grammar: Grammar, low: Decimal | int, high: Decimal | None, whole: bool) -> str:
    """Return the GBNF for the numbers from `low` to `high`, neither of which is negative."""
    fraction = ZEROS if whole else FRACTION

    @functools.cache
    def digits(least: str, most: str | None, places: int) -> str:
        """Return a rule for the remaining digits, of which `places` come before the point. A bound goes on in zeros."""
        if not least and not most:
            if places < 1:
                return grammar.rule("[0-9]{1,30}" if most is None else '"0"{1,30}')
            return grammar.rule(f"[0-9]{{{places}}} {fraction}" if most is None else f'"{"0" * places}" {ZEROS}')
        first = int(least[:1] or 0)
        last = 9 if most is None else int(most[:1] or 0)

        def after(digit: int) -> str:
            if places == 1 and whole:
                return ZEROS
            above = least[1:] if digit == first else ""
            below = most[1:] if most is not None and digit == last else None
            rest = digits(above, below, max(places - 1, 0))
            if places > 1:
                return rest
            if places == 1:
                rest = f'("." {rest})'
            return rest if above else f"{rest}?"

        runs = [(rest, list(run)) for rest, run in itertools.groupby(range(first, last + 1), after)]
        return grammar.rule(either(f"[{run[0]}-{run[-1]}] {rest}" for rest, run in runs))

    least, shortest = _spelled(low)
    most, longest = (None, 32) if high is None else _spelled(high)
    options = [digits(least, most if shortest == longest else None, shortest)]
    if longest - shortest > 1:
        options.append(f"[1-9] [0-9]{{{shortest},{longest - 2}}} {fraction}")
    if longest > shortest and most is not None:
        options.append(digits("1", most, longest))
    # Only an exponent's sign is held to the bounds.
    signs = []
    if low < 1 and not whole:
        signs.append('"-"')
    if high is None or high >= 10:
        signs.append('"+"?')
    if signs:
        options.append(f"[1-9] {fraction} [eE] {either(signs)} [0-9]{{1,3}}")
    return either(options)


def _spelled(bound: Decimal | int) -> tuple[str, int]:
    """Return a bound's digits without trailing zeros, and how many places stand before the point."""
    before, _, after = f"{abs(Decimal(bound)):f}".partition(".")
    return (before + after).rstrip("0"), len(before)
