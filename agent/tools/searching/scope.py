"""The files that one search looks through. Documents among them are searched as their text."""

import asyncio
import contextlib
import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from inhouse.agent.documents.conversion import is_binary_document, is_document, is_web_page
from inhouse.agent.documents.store import Converted, converted, stored
from inhouse.agent.text.listing import unread_note
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.searching import file_globs, ripgrep
from inhouse.agent.workspace.files import ToolError

CONVERTING_SECONDS = 15
"""After this long a search starts no more conversions, and names the documents that are left."""
CONVERSIONS_AT_ONCE = 4
FILES_AT_ONCE = 1000
AS_TEXT = " (as_text)"
"""This follows the name of a web page whose text matches, although its source does not."""
MAY_SPAN_MARKUP = re.compile(r"[ &<>]|\\s|[^\0-\x7f]")
"""Only such a pattern is worth looking for in the text of a page whose source is searched anyway."""
MOST_PAGES = 200
"""With more pages than this only their source is searched, or every search of a web project would be slow."""
ONLY_SOURCE = (
    f"[With over {MOST_PAGES} web pages only their source is searched, so a phrase that tags interrupt is missed. "
    "For that, give a narrower path or glob.]"
)
NOT_YET = "it is not converted yet, so search again"


@dataclass
class Scope:
    context: ToolContext
    path: str
    glob: str
    where: Sequence[str]
    """These are the last arguments for ripgrep."""
    names: Sequence[str] = ()
    texts: dict[str, Converted] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    """This gives the reason for each file that could not be searched."""
    has_too_many_pages: bool = False

    @classmethod
    async def of(cls, context: ToolContext, pattern: str, path: str, glob: str, file_type: str) -> "Scope":
        where, names = await ripgrep.files_at(context, path, *([f"--type={file_type}"] if file_type else []))
        scope = cls(context, path, glob, where)
        scope.names = scope._chosen(list(names))
        documents = [name for name in scope.names if scope._is_only_text(name)]
        pages = [] if context.plain_results or context.is_reference else list(filter(is_web_page, scope.names))
        if MAY_SPAN_MARKUP.search(pattern):
            scope.has_too_many_pages = len(pages) > MOST_PAGES
            documents += [] if scope.has_too_many_pages else pages
        await asyncio.to_thread(scope._convert, documents)
        return scope

    async def counts(self, options: Sequence[str]) -> dict[str, int]:
        """Return how many lines match in each file that has any and may be searched, in the order of their paths."""
        counts, errors = await ripgrep.counts(self.context, [*options, *self.where])
        self.unread |= {name: errors[name] for name in self._chosen(list(errors))}
        counts = {name: counts[name] for name in self._chosen(list(counts)) if not self._is_only_text(name)}
        names = {str(text.file): name for name, text in self.texts.items() if name not in counts}
        files = list(names)
        for start in range(0, len(files), FILES_AT_ONCE):
            batch = files[start : start + FILES_AT_ONCE]
            found, _ = await ripgrep.counts(self.context, [*options, "--", *batch], outside=True)
            counts |= {names[file]: count for file, count in found.items()}
        from_text = set(names.values())
        # Not every tier of the sandbox hides the files that the rules deny.
        return {
            name + AS_TEXT if name in from_text and not self._is_only_text(name) else name: counts[name]
            for name in ripgrep.in_order(list(counts))
            if self.context.may_read(name, "search")
        }

    async def rows(self, options: Sequence[str], names: Sequence[str]) -> list[ripgrep.Row]:
        """Return the matching lines of some of the files that `counts` has named, in the order of the files."""
        texts = {name: text for name in names if (text := self._text_of(name))}
        rows = await ripgrep.rows(self.context, options, [name for name in names if name not in texts])
        for name in {row.file for row in rows if ripgrep.KEY_LIKE.search(row.text)}:
            self.context.workspace.learn_keys(name)
        rows += await self._document_rows(options, texts)
        order = {name: number for number, name in enumerate(names)}
        return sorted(rows, key=lambda row: order.get(row.file, 0))

    def note(self) -> str:
        """Return lines that say what could not be searched, if anything."""
        note = unread_note({name: why for name, why in self.unread.items() if self.context.may_read(name, "search")})
        return f"{note}\n{ONLY_SOURCE}".lstrip() if self.has_too_many_pages else note

    async def _document_rows(self, options: Sequence[str], texts: Mapping[str, Converted]) -> list[ripgrep.Row]:
        names = {str(text.file): name for name, text in texts.items()}
        # A line of a document can be a whole paragraph.
        found = await ripgrep.rows(self.context, [*options, "--max-columns=1200"], list(names), outside=True)
        masks = self.context.workspace.masks
        for file in {row.file for row in found if ripgrep.KEY_LIKE.search(row.text)}:
            masks.learn_keys(texts[names[file]].text())
        rows = []
        for row in found:
            label = texts[names[row.file]].label_at(row.number)
            text = f"[{label}] {masks.masked(row.text)}" if label else row.text
            rows.append(replace(row, file=names[row.file], text=text))
        return rows

    def _text_of(self, name: str) -> Converted | None:
        if name.endswith(AS_TEXT) or self._is_only_text(name):
            return self.texts.get(name.removesuffix(AS_TEXT))
        return None

    def _is_only_text(self, name: str) -> bool:
        return is_document(name) if self.context.is_reference else is_binary_document(name)

    def _chosen(self, names: list[str]) -> list[str]:
        return file_globs.matching(self.context, names, self.glob, self.path) if self.glob else names

    def _convert(self, names: Sequence[str]) -> None:
        """Fill `texts` and `unread` for these documents."""
        workspace = self.context.workspace
        deadline = time.monotonic() + CONVERTING_SECONDS

        def convert(name: str) -> Converted | None:
            with contextlib.suppress(ToolError, FileNotFoundError):
                if time.monotonic() < deadline and self.context.may_read(name, "search"):
                    return converted(workspace, name)
            return None

        found = {}
        for name in names:
            with contextlib.suppress(ToolError):
                found[name] = stored(workspace, workspace.resolve(name))
        missing = [name for name, text in found.items() if not text]
        with ThreadPoolExecutor(CONVERSIONS_AT_ONCE) as pool:
            found |= zip(missing, pool.map(convert, missing), strict=True)
        for name, text in found.items():
            if text and not text.refusal:
                self.texts[name] = text
            elif self._is_only_text(name):
                self.unread[name] = text.refusal if text else NOT_YET
