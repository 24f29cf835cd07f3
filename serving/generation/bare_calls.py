"""Recognising a call that a model begins without its opener."""

from collections.abc import Sequence

from inhouse.serving.chat import Tool
from inhouse.serving.dialects.common.marks import NAME, Marks

USUAL_STARTS = (f'{{"name":"{NAME}","arguments":', f'{{"type":"function","name":"{NAME}"', f"<function={NAME}>")
"""How models of any family begin a call when they forget their own form."""
WRAPPERS = ("", "[", "```", "```json", "```json[", "```xml", "<tools>", "<tool_call>", "<|python_tag|>")
"""What they write before that in place of the opener."""


class BareCalls:
    """The texts that begin a call of one of `tools` when they begin a line. Whitespace in them does not count."""

    def __init__(self, marks: Marks, tools: Sequence[Tool], *, only_own: bool = False, any_code: bool = False) -> None:
        """`only_own` limits them to the dialect's correct calls, for a reply that may be any JSON.

        `any_code` adds the start of a code block.
        """
        own = [_squeezed(marks.bare_start)] if marks.bare_start else []
        if only_own:
            patterns = own if marks.has_bare_calls else []
        else:
            wrappers = [wrapper for wrapper in WRAPPERS if wrapper != marks.opener]
            patterns = [wrapper + start for wrapper in wrappers for start in (*own, *USUAL_STARTS)]
            patterns += ["```"] if any_code else []
        self._starts = tuple(pattern.replace(NAME, _squeezed(tool.name)) for pattern in patterns for tool in tools)

    def begins(self, text: str) -> bool:
        """Return whether `text` begins with a call."""
        return _squeezed(text).startswith(self._starts)

    def may_begin(self, text: str) -> bool:
        """Return whether `text` begins with a call, or may yet turn out to."""
        squeezed = _squeezed(text)
        return squeezed.startswith(self._starts) or any(start.startswith(squeezed) for start in self._starts)


def _squeezed(text: str) -> str:
    return "".join(text.split())
