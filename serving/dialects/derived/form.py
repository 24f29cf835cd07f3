"""The form in which a model writes its calls, as data that gives their grammar and their parser."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from inhouse.serving.chat import Call, Schema, Tool
from inhouse.serving.dialects.common.json_call import DECODER
from inhouse.serving.dialects.common.marks import NAME, TAG_STARTS, Marks
from inhouse.serving.dialects.derived.patterns import (
    GAP,
    ID,
    NUMBER,
    PUNCTUATION,
    as_gbnf,
    as_regex,
    fixed_parts,
    without_optional,
)
from inhouse.serving.grammar.gbnf import Grammar, either, literal, none_of
from inhouse.serving.grammar.schema import JsonRules, whitespace_rule

NAMED_ID = f"functions.{NAME}:{NUMBER}"
"""An id that holds the tool's name. Where a form has it, a result has to repeat it."""


class Arguments(Protocol):
    """A notation for a call's arguments."""

    @property
    def start(self) -> str:
        """Return the text with which arguments begin."""

    @property
    def end(self) -> str:
        """Return the text with which they end, if the last of them is a string."""

    def rule(self, rules: Grammar, schema: Schema) -> str:
        """Return the GBNF for arguments that fit `schema`."""

    def read(self, text: str, at: int, schema: Schema) -> tuple[Mapping[str, object], int]:
        """Return the arguments that start at `at`, and where they end. Raise ValueError if they are malformed."""


@dataclass(frozen=True)
class JsonArguments:
    """Arguments as one JSON object."""

    start: str = "{"
    end: str = "}"

    def rule(self, rules: Grammar, schema: Schema) -> str:
        return JsonRules(rules, schema).arguments()

    def read(self, text: str, at: int, schema: Schema) -> tuple[Mapping[str, object], int]:
        arguments, end = DECODER.raw_decode(text, at)
        if not isinstance(arguments, dict):
            raise ValueError("a call's arguments are a JSON object.")
        return arguments, end


@dataclass(frozen=True)
class CallForm:
    """The patterns around a reply's calls, in the order in which they are written.

    The tool's name stands before `after_name`, and each further call begins with `separator` and its name.
    """

    opener: str
    before_name: str
    after_name: str
    arguments: Arguments = field(default_factory=JsonArguments)
    after_arguments: str = ""
    separator: str | None = None
    """What leads from one call to the name of the next, or None if a reply has only one call."""
    after_calls: str = ""
    last_tag: str = ""
    """A tag that follows all calls. It may be left out, since it can be the token that ends the turn."""

    @property
    def has_named_ids(self) -> bool:
        return NAMED_ID in self.before_name + NAME + self.after_name

    def marks(self, others: Marks) -> Marks:
        """Return `others` with the marks of this form's calls."""
        head = self.before_name + NAME + self.after_name
        is_bare = len(self.opener) == 1 or not self.opener.startswith(TAG_STARTS)
        start = self.opener + head if is_bare else head
        start = without_optional(start).replace(NUMBER, "0") + self.arguments.start
        return replace(
            others,
            opener=self.opener,
            closers=(self.arguments.end, *fixed_parts(self.after_arguments + GAP + self.after_calls)),
            last_tag=self.last_tag,
            bare_start="" if ID in start else start,
            has_bare_calls=is_bare,
            words_may_follow=self._words_may_follow,
            numbers_calls=NUMBER in head,
        )

    def calls(self, rules: Grammar, tools: Sequence[Tool], parallel: bool) -> str:
        """Return the GBNF for what follows the opener."""
        gap = whitespace_rule(rules)
        any_name = either(literal(spelling(tool.name)) for tool in tools)
        after_name = as_gbnf(self.after_name, gap)
        named = (
            f"{literal(spelling(tool.name))} {after_name} {self.arguments.rule(rules, tool.parameters)}"
            for tool in tools
        )
        call = rules.rule(f"{either(named)} {as_gbnf(self.after_arguments.rstrip(), gap)}")
        parts = [as_gbnf(self._before_first_name, gap), call]
        has_several = parallel and self.separator is not None
        if has_several or self.after_calls.strip() or self.last_tag:
            parts.append(gap)
        if has_several and self.separator:
            parts.append(f"({as_gbnf(self.separator.lstrip(), gap, any_name)} {call} {gap})*")
        parts.append(as_gbnf(self.after_calls.lstrip(), gap).removeprefix(f"{gap} "))
        endings = [literal(self.last_tag)] if self.last_tag else []
        if has_several and self._words_may_follow:
            first = none_of(" \t\r\n" + "".join(TAG_STARTS))
            endings.append(rules.rule(rf"{first} [^\x00]*"))
        if endings:
            parts.append(f"{either(endings)}?")
        return " ".join(parts)

    def parse(self, text: str, tools: Sequence[Tool]) -> list[Call]:
        """Return the calls in a reply from its opener to its end. Raise ValueError if they are malformed."""
        text = text.strip()
        if not text:
            return []
        found, end = self.read(text, tools)
        if end < len(text):
            raise self._malformed()
        return found

    def read(self, text: str, tools: Sequence[Tool]) -> tuple[list[Call], int]:
        """Return the calls with which `text` begins, and where they end."""
        call, at = self._read_call(text, 0, re.escape(self.opener) + as_regex(self._before_first_name), tools)
        found = [call]
        separator = r"\s*" + as_regex(self.separator or "", _name_regex(tools))
        while self.separator is not None and re.compile(separator + _name_regex(tools)).match(text, at):
            call, at = self._read_call(text, at, separator, tools)
            found.append(call)
        end = rf"\s*{as_regex(self.after_calls)}\s*(?:{re.escape(self.last_tag)})?"
        return found, self._match(end, text, at).end()

    @property
    def _words_may_follow(self) -> bool:
        """Whether the calls can end after each of them, and words cannot be mistaken for the next."""
        return not self.after_calls.strip() and (self.separator or "").lstrip().startswith(TAG_STARTS)

    @property
    def _before_first_name(self) -> str:
        """Return `before_name`, with the free whitespace that an opening brace or bracket has after it."""
        return GAP + self.before_name if self.opener in PUNCTUATION else self.before_name

    def _read_call(self, text: str, at: int, before_name: str, tools: Sequence[Tool]) -> tuple[Call, int]:
        """Return the call at `at`, whose name follows a match of `before_name`, and where it ends."""
        before = self._match(before_name, text, at)
        written = self._match(_name_regex(tools), text, before.end())
        after = self._match(as_regex(self.after_name), text, written.end())
        tool = next((tool for tool in tools if spelling(tool.name) == written[0]), Tool(written[0], "", {}))
        arguments, at = self.arguments.read(text, after.end(), tool.parameters)
        end = self._match(as_regex(self.after_arguments.rstrip()), text, at)
        call = Call(tool.name, arguments)
        label = next(filter(None, [*before.groups(), *after.groups(), *end.groups()]), "")
        if self.has_named_ids:
            call = replace(call, id=named_id(tool.name, label))
        elif label and ID in self.before_name + self.after_name + self.after_arguments:
            call = replace(call, id=label)
        return call, end.end()

    def _match(self, regex: str, text: str, at: int) -> re.Match[str]:
        found = re.compile(regex).match(text, at)
        if not found:
            raise self._malformed()
        return found

    def _malformed(self) -> ValueError:
        outline = f"{self.opener}{self.before_name}NAME{self.after_name}...{self.after_arguments}{self.after_calls}"
        outline = without_optional(outline).replace(ID, "ID").replace(NUMBER, "0")
        return ValueError(f"a call has this form: {outline}{self.last_tag}")


def spelling(name: str) -> str:
    """Return a tool's name as a call writes it, which may be inside a JSON string."""
    return json.dumps(name, ensure_ascii=False)[1:-1]


def named_id(name: str, number: str) -> str:
    return NAMED_ID.replace(NUMBER, number).replace(NAME, name)


def _name_regex(tools: Sequence[Tool]) -> str:
    """Return a regular expression for any of the tools' names, or for an ordinary name of an unknown tool."""
    names = sorted((spelling(tool.name) for tool in tools), key=len, reverse=True)
    known = [rf"{re.escape(name)}(?![\w.-])" for name in names]
    return "(?:" + "|".join([*known, r"[\w.-]+"]) + ")"
