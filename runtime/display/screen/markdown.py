"""A model's Markdown as lines of a screen. None of its characters may get lost as markup that it did not mean."""

import functools

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from inhouse.runtime.display.terminal import inert

PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["image", "reference"])
STYLES = {"markdown.code": "cyan", "markdown.code_block": "none", **{f"markdown.h{n}": "bold" for n in range(1, 7)}}
"""These use the terminal's own colours, which suit its background."""


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _Heading(Heading):
    LEVEL_ALIGN = {}  # noqa: RUF012


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"  # Or a long path would lose its end.
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"fence": _Code, "code_block": _Code, "heading_open": _Heading, "table_open": _Table}


@functools.lru_cache(1)
def rendered(text: str, width: int) -> tuple[Text, ...]:
    markdown = _Markdown("", hyperlinks=False)  # So a link shows where it leads.
    markdown.parsed = PARSER.parse(inert(text))
    for token in (token for block in markdown.parsed for token in block.children or ()):
        if token.type == "softbreak":
            token.type = "hardbreak"
        elif token.markup == "__":  # As in __init__.py.
            token.type = "text"
            token.content = token.markup
    lines = []
    for segments in Console(width=width, theme=Theme(STYLES)).render_lines(markdown, pad=False):
        lines.append(Text.assemble(*((inert(each.text), each.style or "") for each in segments)))  # For entities.
        lines[-1].rstrip()
    filled = [number for number, line in enumerate(lines) if line]
    return tuple(lines[filled[0] : filled[-1] + 1]) if filled else ()


def settled(text: str) -> int:
    """Return how many of the text's characters are in blocks that no further text can change."""
    lines = text.split("\n")[:-1]
    starts = [token.map[0] for token in PARSER.parse(inert("\n".join(lines))) if token.map and not token.level]
    return sum(len(line) + 1 for line in lines[: max(starts, default=0)])
