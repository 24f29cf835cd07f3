"""One memory, and its form as a Markdown file with YAML front matter."""

import codecs
import contextlib
import datetime
import hashlib
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from inhouse.agent.retrieval.terms import COMMON
from inhouse.agent.text.front_matter import FRONT_MATTER, load_yaml
from inhouse.agent.text.lines import plain_text

FORMAT = 2
Kind = Literal["fact", "preference", "episode", "lesson"]
FROM_RUNS = ("episode", "lesson")
FIELD = re.compile(r"[\w-]+:(?: .*)?|[ \t]+.*|- .*|")
KEYS = ("format", "kind", "source", "date", "used", "files", "replaces")


@dataclass(frozen=True)
class Note:
    id: str
    text: str
    kind: Kind = "fact"
    source: str = "user"
    date: datetime.date = field(default_factory=datetime.date.today)
    used: datetime.date | None = None
    """An episode or a lesson was last recalled on this day."""
    files: Mapping[str, str] = field(default_factory=dict)
    """This maps the files that it depends on to their fingerprints, which are empty where a person named the file."""
    replaces: tuple[str, ...] = ()
    others: Mapping[str, Any] = field(default_factory=dict)
    """A person has added these fields to the front matter."""


def id_for(text: str) -> str:
    """Return an id made of the text's first words and its hash."""
    words = [word[:12] for word in re.findall("[a-z0-9]+", text[:200].lower()) if word not in COMMON]
    return "-".join([*words[:3], hashlib.sha256(text.encode()).hexdigest()[:8]])


def to_markdown(note: Note) -> str:
    values = (FORMAT, note.kind, note.source, note.date, note.used, dict(note.files), list(note.replaces))
    fields = {key: value for key, value in zip(KEYS, values, strict=True) if value} | dict(note.others)
    if note.used:  # YAML would write a date that is given twice as an alias.
        fields["used"] = note.used.replace()
    return f"---\n{yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)}---\n{note.text}\n"


def from_markdown(name: str, data: bytes, modified: datetime.date) -> Note:
    """Read a note's file. Whatever is missing or broken gets its default."""
    fields, text = _split(plain_text(_decoded(data)))
    kind = fields.get("kind")
    source = fields.get("source")
    files = fields.get("files")
    prints = files if isinstance(files, dict) else dict.fromkeys(_strings(files), "")
    return Note(
        name,
        text.strip(),
        next((known for known in typing.get_args(Kind) if known == str(kind).lower()), "fact"),
        source if source and isinstance(source, str) else "user",
        _date(fields.get("date")) or modified,
        _date(fields.get("used")),
        {path: value if isinstance(value, str) else "" for path, value in prints.items()},
        _strings(fields.get("replaces")),
        {key: value for key, value in fields.items() if key not in KEYS},
    )


def _decoded(data: bytes) -> str:
    """Decode a note's file. One with no UTF-8 beyond ASCII is probably from an older editor on Windows."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    has_utf8 = not data.decode(errors="ignore").isascii()
    return data.decode("utf-8-sig" if has_utf8 else "cp1252", errors="replace")


def _split(text: str) -> tuple[dict[str, Any], str]:
    """Split a note's file into the fields of its front matter and its text."""
    if found := FRONT_MATTER.match(text):
        fields = _fields(found[1])
        body = text[found.end() :]
        if fields is not None:
            return fields, body
        head = found[1].split("\n")
    elif text.startswith("---\n"):
        head = text.split("\n")[1:]
        body = ""
    else:
        return {}, text
    # The front matter is broken or never closed. Its valid fields are kept, and any other line begins the text.
    count = next((number for number, line in enumerate(head[:200]) if not FIELD.fullmatch(line)), len(head[:200]))
    entries = re.split(r"\n(?=[\w-]+:)", "\n".join(head[:count]))
    saved = {key: value for entry in entries for key, value in (_fields(entry[:16000]) or {}).items()}
    return saved, "\n".join(head[count:]) + body


def _fields(text: str) -> dict[str, Any] | None:
    fields = load_yaml(text)
    return fields if isinstance(fields, dict) else None


def _strings(value: object) -> tuple[str, ...]:
    return tuple(item for item in (value if isinstance(value, list) else [value]) if item and isinstance(item, str))


def _date(value: object) -> datetime.date | None:
    with contextlib.suppress(ValueError):
        return datetime.date.fromisoformat(value[:10]) if isinstance(value, str) else None
    return None
