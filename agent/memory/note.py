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
    """When an episode or a lesson was last recalled."""
    files: Mapping[str, str] = field(default_factory=dict)
    """That it rests on, each with its fingerprint. That is empty where a person named the file."""
    replaces: tuple[str, ...] = ()
    others: Mapping[str, Any] = field(default_factory=dict)
    """What a person has added to the front matter."""


def id_for(text: str) -> str:
    words = [word[:12] for word in re.findall("[a-z0-9]+", text[:200].lower()) if word not in COMMON]
    return "-".join([*words[:3], hashlib.sha256(text.encode()).hexdigest()[:8]])


def to_markdown(note: Note) -> str:
    values = (FORMAT, note.kind, note.source, note.date, note.used, dict(note.files), list(note.replaces))
    fields = {key: value for key, value in zip(KEYS, values, strict=True) if value} | dict(note.others)
    if note.used:  # YAML would write a date that is given twice as an alias.
        fields["used"] = note.used.replace()
    return f"---\n{yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)}---\n{note.text}\n"


def from_markdown(name: str, data: bytes, modified: datetime.date) -> Note:
    """Whatever is missing or broken gets its default."""
    fields, text = _split(plain_text(_decoded(data)))
    kind, source, files = fields.get("kind"), fields.get("source"), fields.get("files")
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
    """A file with no character of UTF-8 beyond ASCII is from an older editor, probably on Windows."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    return data.decode("cp1252" if data.decode(errors="ignore").isascii() else "utf-8-sig", errors="replace")


def _split(text: str) -> tuple[dict[str, Any], str]:
    if found := FRONT_MATTER.match(text):
        if (fields := _fields(found[1])) is not None:
            return fields, text[found.end() :]
        head, body = found[1].split("\n"), text[found.end() :]
    elif text.startswith("---\n"):
        head, body = text.split("\n")[1:], ""
    else:
        return {}, text
    # Broken or never closed. The fields that stand alone are saved, and from the first other line on it is all text.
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
