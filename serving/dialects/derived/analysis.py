"""Deriving the form of a call from what a template renders for made-up calls."""

import contextlib
import re
from dataclasses import replace

from inhouse.hardware.errors import Problem
from inhouse.serving.dialects.common.json_call import DECODER
from inhouse.serving.dialects.common.marks import NAME
from inhouse.serving.dialects.derived.form import Arguments, CallForm, JsonArguments
from inhouse.serving.dialects.derived.patterns import (
    END_OPTIONAL,
    ID,
    NUMBER,
    OPTIONAL,
    TAG,
    atoms,
    common_end,
    common_start,
    leading_tag,
)
from inhouse.serving.dialects.derived.probe import FIRST, OTHER_VALUES, SECOND, STRINGS, VALUE, Probe
from inhouse.serving.dialects.derived.tagged_arguments import TaggedArguments

FIRST_KEY, SECOND_KEY = STRINGS
LATE_ID = re.compile(rf',\s*"\w+":\s*"{ID}"|(?:{TAG.pattern}){ID}')
"""Matches an id with what introduces it. After a call's name, models leave that out as often as not."""
CLOSING_PUNCTUATION = re.compile(r"[\s\]})`]*")


def call_form(probe: Probe, opener: str) -> CallForm:
    """Return the form of the calls that begin with `opener`. Raise ValueError if it is of no known kind."""
    text = from_opener(probe.calls(FIRST), opener)
    arguments = _notation(probe, text, opener)
    head, rest = _around_arguments(text, arguments)
    before_name, has_name, after_name = with_slots(head.removeprefix(opener)).rpartition(NAME)
    if not has_name or NAME in before_name:
        raise ValueError("the call does not have its name once before its arguments")
    separator = None
    after_arguments = ""
    rest = with_slots(rest)
    if two := _two_calls(probe, opener, arguments):
        between, rest = two
        after_arguments = common_start(between, rest)
        separator = between.removeprefix(after_arguments).rpartition(NAME)[0]
        rest = rest.removeprefix(after_arguments)
    punctuation = CLOSING_PUNCTUATION.match(rest)
    assert punctuation
    is_enclosed = separator is None or opener not in separator
    return CallForm(
        opener,
        before_name,
        _with_optional_id(after_name),
        arguments,
        _with_optional_id(after_arguments),
        separator,
        after_calls=punctuation[0],
        last_tag=leading_tag(rest[punctuation.end() :]) if is_enclosed else "",
    )


def from_opener(text: str, opener: str) -> str:
    """Return `text` from the last opener before the first call's arguments."""
    return text[text.rindex(opener, 0, text.rindex(FIRST.name, 0, text.index(FIRST_KEY))) :]


def with_slots(text: str) -> str:
    """Return the pattern for `text`, in which slots replace the made-up calls' names, ids and numbers."""
    slots = {FIRST.name: NAME, SECOND.name: NAME, FIRST.id: ID, SECOND.id: ID}
    for written, slot in slots.items():
        text = text.replace(written, slot)
    return "".join(NUMBER if atom.isdigit() else atom for atom in atoms(text))


def _with_optional_id(pattern: str) -> str:
    return LATE_ID.sub(rf"{OPTIONAL}\g<0>{END_OPTIONAL}", pattern)


def _two_calls(probe: Probe, opener: str, arguments: Arguments) -> tuple[str, str] | None:
    """Return the patterns between two calls' arguments and after the second's, or None if a turn has only one call."""
    with contextlib.suppress(Problem, ValueError):
        _, rest = _around_arguments(from_opener(probe.calls(FIRST, SECOND), opener), arguments)
        between, rest = _around_arguments(rest, arguments)
        if not probe.template.ends_turn(between):
            return with_slots(between), with_slots(rest)
    return None


def _notation(probe: Probe, text: str, opener: str) -> Arguments:
    """Return the notation of the arguments in `text`, which is a call with two strings."""
    with contextlib.suppress(ValueError):
        _around_arguments(text, JsonArguments())
        return JsonArguments()
    head, _, rest = text.partition(FIRST_KEY)
    after_key, _, rest = rest.partition(VALUE)
    between = rest[: rest.index(SECOND_KEY)]
    before_key = common_end(with_slots(head), between).lstrip()
    after_value = between.removesuffix(before_key).rstrip()
    if not (before_key and after_key.strip() and TAG.search(after_value)):
        raise ValueError("the arguments are neither JSON nor between tags")
    # Some templates name the value's type after its key.
    typed = probe.calls(replace(FIRST, arguments={**STRINGS, **OTHER_VALUES, "probe6": None}))
    last_atom = atoms(after_key.rstrip())[-1] + after_key.removeprefix(after_key.rstrip())
    others = re.findall(rf"probe[2-6](.*?{re.escape(last_atom)})", from_opener(typed, opener), re.DOTALL)
    return TaggedArguments(before_key, tuple(dict.fromkeys([after_key, *others])), after_value)


def _around_arguments(text: str, arguments: Arguments) -> tuple[str, str]:
    """Return what stands before and after the arguments of the first call in `text`."""
    start = text.rindex(arguments.start, 0, text.index(FIRST_KEY))
    if isinstance(arguments, JsonArguments):
        value, end = DECODER.raw_decode(text, start)
        if value != STRINGS:
            raise ValueError("the arguments are no JSON object")
    else:
        end = text.index(arguments.end, text.index(SECOND_KEY)) + len(arguments.end)
    return text[:start], text[end:]
