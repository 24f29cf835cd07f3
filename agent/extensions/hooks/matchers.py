"""A hook's matcher: a list of names or a regular expression, in any case."""

import re
from dataclasses import dataclass

from inhouse.agent.rules import tool_names, typos

TOOL_POINTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
SUBJECTS = {"SessionStart": ("startup", "resume", "compact"), "Notification": ("permission_prompt", "idle_prompt")}
"""A matcher is compared with these, at the points where that is neither a tool nor a sub-agent."""
SEPARATOR = re.compile(r"\s*(?:\||,(?![\d\s]*\}))\s*")
NAME = re.compile(r"[\w-]+")
NOT_IN_A_NAME = re.compile(r"\\\.|[/ ]|(?<!\?):")
"""These are signs that a regular expression is about a call's arguments."""


@dataclass(frozen=True)
class Matcher:
    names: tuple[str, ...] = ()
    expressions: tuple[re.Pattern[str], ...] = ()
    is_for_tools: bool = False

    @property
    def tools(self) -> tuple[str, ...]:
        """Return the tools that it names one by one."""
        return self.names if self.is_for_tools else ()

    def fits(self, subject: str) -> bool:
        """Say whether the matcher matches a name. An empty matcher matches all."""
        if not (self.names or self.expressions):
            return True
        is_listed = any(tool_names.is_named(subject, name) for name in self.names)
        return is_listed or any(expression.fullmatch(subject) for expression in self.expressions)


def parse(text: str, point: str) -> Matcher:
    """Read the matcher of a hook at that point. Raise ValueError for one that could not match what it is meant to."""
    text = SEPARATOR.sub("|", typos.check_pattern(text))
    parts = [text] if re.search(r"[(\[]", text) else list(filter(None, text.split("|")))
    if "*" in parts:
        return Matcher()
    names = tuple(filter(NAME.fullmatch, parts))
    expressions = tuple(_compiled(part) for part in parts if part not in names)
    if point in TOOL_POINTS:
        for name in names:
            tool_names.check(name)
        for expression in expressions:
            _check_fits_a_tool(expression)
    else:
        typos.check_spelling(map(str.lower, names), SUBJECTS.get(point, ()))
    return Matcher(names, expressions, point in TOOL_POINTS)


def _compiled(text: str) -> re.Pattern[str]:
    """Compile a regular expression. One for MCP's tools need only match their beginning, as ^mcp__ is meant to."""
    try:
        re.compile(text)
        return re.compile(f"{text}.*" if tool_names.MCP in text else text, re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"the matcher {text!r} is no regular expression ({error})") from error


def _check_fits_a_tool(expression: re.Pattern[str]) -> None:
    text = expression.pattern
    typos.check_ascii(text)
    begins_with_tool = text.partition("(")[0].lower() in tool_names.KNOWN
    is_rule = begins_with_tool and not any(map(expression.fullmatch, tool_names.KNOWN))
    if is_rule or NOT_IN_A_NAME.search(text):
        raise ValueError(f'the matcher {text!r} fits no tool\'s name. Put a condition on the arguments in "if"')
