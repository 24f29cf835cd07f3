"""One scope's notes on an MCP memory server.

A note travels as its text and a tag with the rest. A server that rewrites the text may lose the tag. Its notes are
accepted only if it was asked for this scope's alone, since nothing else would show whose they are.
"""

import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, unquote

from inhouse.agent.memory.note import Note, from_markdown, id_for, to_markdown
from inhouse.agent.memory.providers.mcp_server import MemoryServer, ToolUse
from inhouse.agent.memory.providers.protocol import Match, relevance
from inhouse.agent.retrieval.passage import Embedder
from inhouse.agent.retrieval.query import SearchQuery
from inhouse.agent.retrieval.terms import terms
from inhouse.agent.text.lines import plain_text
from inhouse.hardware.errors import Problem

TAGGED = re.compile(r"(.*)\n\[(inhouse:\S+) (\S+) (\S+)\]\s*", re.DOTALL)
TEXT_KEYS = ("memory", "text", "content")
EMBEDDED = 100
"""This many results are embedded, the best by their words. Servers' own scores have no common scale."""


@dataclass(frozen=True)
class McpProvider:
    server: MemoryServer
    key: str
    embedder: Embedder | None

    @property
    def _scope(self) -> str:
        return f"inhouse:{self.key}:"  # The last colon keeps one name from being part of another.

    def put(self, note: Note) -> None:
        settings = self.server.settings
        if self._can_list and self.get(note.id):
            self.remove(note.id)
        head = to_markdown(replace(note, text=""))
        text = f"{note.text}\n[{self._scope} {quote(note.id)} {quote(head)}]"
        self.server.call(settings.add, text=text, scope=self._scope, id=note.id)

    def get(self, name: str) -> Note | None:
        return next((note for note in self.notes() if note.id == name), None)

    def notes(self) -> list[Note]:
        if not self._can_list:
            raise Problem("The memory server's notes cannot be listed.", "Name its tool as memory_server.list.")
        return self._ask(self.server.settings.list or self.server.settings.search)

    def search(self, query: str, limit: int, *, by_meaning: bool = True) -> list[Match]:
        notes = self._ask(self.server.settings.search, query=query)
        search = SearchQuery(query, self.embedder if by_meaning else None)
        words = [terms(note.text) for note in notes]
        frequencies = {term: sum(term in own for own in words) for term in search.terms}
        usual_length = sum(map(len, words)) / max(len(notes), 1)

        def ranked(vectors: Mapping[str, Sequence[float]]) -> list[Match]:
            candidates = [(own, vectors.get(note.id, ())) for note, own in zip(notes, words, strict=True)]
            judged = zip(notes, search.judge(candidates, frequencies, len(notes), usual_length), strict=True)
            matches = [Match(note, relevance(evidence), note.text) for note, evidence in judged]
            return sorted(matches, key=lambda match: -match.score)

        by_words = ranked({})
        if not search.embedder:
            return by_words[:limit]
        vectors = {match.note.id: search.embedder.embed(match.note.text) for match in by_words[:EMBEDDED]}
        return ranked(vectors)[:limit]

    def remove(self, name: str) -> None:
        self.server.call(self.server.settings.forget, scope=self._scope, id=name)

    @property
    def _can_list(self) -> bool:
        return bool(self.server.settings.list) or not self.server.settings.search.mentions("query")

    def _ask(self, use: ToolUse, **values: str) -> list[Note]:
        """Call one of the server's tools, and return the notes of this scope in its result."""
        notes = []
        today = datetime.date.today()
        for key, text, own_id in _strings(self.server.call(use, scope=self._scope, **values)):
            if tag := TAGGED.fullmatch(text):
                if tag[2] == self._scope:
                    data = f"{unquote(tag[4])}{tag[1]}".encode()
                    notes.append(from_markdown(own_id or unquote(tag[3]), data, today))
            elif key in TEXT_KEYS and text and use.mentions("scope"):
                notes.append(Note(own_id or id_for(text), text, source="server"))
        return notes


def _strings(value: Any, key: str = "", own_id: str = "") -> Iterator[tuple[str, str, str]]:
    """Yield each string of a result, with the key that it stands under and the server's id for it."""
    if isinstance(value, str):
        yield key, plain_text(value), own_id
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, key, own_id)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _strings(item, name, re.sub(r"[^\w-]", "", str(value.get("id", own_id))))
