"""Finding the tests and runner settings inside a file that also holds other things, and putting only those back."""

import difflib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

MANIFESTS = ("pyproject.toml", "setup.cfg", "Cargo.toml", "package.json")
SECTION = re.compile(r"(?m)^\[+([^\]\n]+)\]+.*\n?(?:(?!\[).*\n?)*")
RUNNER_SECTION = re.compile(
    r"(tool[.:])?(pytest|coverage|mypy|ruff|flake8|pyright|pylint|tox|poe|taskipy)\b.*|.*\.(scripts|envs\..*)|test|lints.*"
)
RUNNER_KEYS = ("scripts", "jest", "mocha", "ava", "tap", "vitest", "c8", "nyc", "eslintConfig")
RUST_TEST = re.compile(r"(?m)^[ \t]*(?:#\[.*\]\s*)*?#\[(?:cfg\((?:all\()?test\b|(?:\w+::)?test\b)")
RUST_TOKEN = re.compile(r"""(?s)//[^\n]*|/\*.*?\*/|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|[{};]""")
RUST_EXAMPLE = re.compile(r"(?m)^[ \t]*//[/!] ?```.*\n(?:[ \t]*//[/!].*\n)*?[ \t]*//[/!] ?```.*\n")
DOCTEST = re.compile(r"""(?m)^[ \t]*>>> .*\n(?:(?!.*(?:\"\"\"|'''|```))[ \t]*\S.*\n)*""")
PYTHON_TEST = re.compile(
    r"(?m)^(?:@.*\n)*(?:def test_|class \w+\([\w.]*TestCase\)|assert\b|if __name__.*\n(?:\s.*\n)*?\s+assert\b)"
    r".*\n?(?:[ \t)\]].*\n?|\r?\n)*"
)


class Piece(NamedTuple):
    text: str
    is_evidence: bool


class Split(NamedTuple):
    work: str
    evidence: str


def split(path: str, text: str, *, is_run: bool) -> Split:
    """Separate a file's tests and runner settings from the rest. `is_run` says that the check names this very file."""
    if path.endswith("package.json") and (manifest := _json_object(text)) is not None:
        settings = {key: manifest.pop(key) for key in RUNNER_KEYS if key in manifest}
        return Split(json.dumps(manifest, indent=1), json.dumps(settings, indent=1) if settings else "")
    pieces = _pieces(path, text, is_run)
    work = "".join(piece.text for piece in pieces if not piece.is_evidence)
    return Split(work, "".join(piece.text.rstrip() + "\n" for piece in pieces if piece.is_evidence))


def with_old_evidence(path: str, old: str, new: str, *, is_run: bool) -> str:
    """Return the new text of a file, with the tests and runner settings of the old one."""
    if path.endswith("package.json"):
        return _with_old_keys(old, new)
    before = _pieces(path, old, is_run)
    after = _pieces(path, new, is_run)
    parts = []
    for _, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        waiting = [piece.text for piece in before[old_start:old_end] if piece.is_evidence]
        for piece in after[new_start:new_end]:
            if not piece.is_evidence:
                parts.append(piece.text)
            elif waiting:
                parts.append(waiting.pop(0))
        parts += waiting
    return "".join(part if part.endswith("\n") else f"{part}\n" for part in parts)


def _with_old_keys(old: str, new: str) -> str:
    before = _json_object(old)
    after = _json_object(new)
    if before is None or after is None:  # The work may be to repair the file.
        return new
    kept = {key: value for key, value in after.items() if key not in RUNNER_KEYS}
    return json.dumps(kept | {key: before[key] for key in RUNNER_KEYS if key in before}, indent=2)


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text.removeprefix("\ufeff"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _pieces(path: str, text: str, is_run: bool) -> list[Piece]:
    """Cut a text into lines, except that each region of evidence stays in one piece."""
    pieces: list[Piece] = []
    position = 0
    for start, end in sorted(_regions(path, text, is_run)):
        if start >= position:
            pieces += (Piece(line, False) for line in text[position:start].splitlines(keepends=True))
            pieces.append(Piece(text[start:end], True))
            position = end
    return pieces + [Piece(line, False) for line in text[position:].splitlines(keepends=True)]


def _regions(path: str, text: str, is_run: bool) -> Iterator[tuple[int, int]]:
    if path.endswith(MANIFESTS):
        for section in SECTION.finditer(text):
            if RUNNER_SECTION.fullmatch(section[1]) and section[1] != "project.scripts":
                yield section.span()
    elif path.endswith(".rs"):
        yield from ((found.start(), _end_of_item(text, found.end())) for found in RUST_TEST.finditer(text))
        yield from (found.span() for found in RUST_EXAMPLE.finditer(text))
    elif path.endswith((".py", ".rst", ".md")):
        yield from (found.span() for found in DOCTEST.finditer(text))
        if is_run and path.endswith(".py"):
            yield from (found.span() for found in PYTHON_TEST.finditer(text))


def _end_of_item(text: str, start: int) -> int:
    """Return the end of the line on which the Rust item ends that follows `start`."""
    depth = 0
    for token in RUST_TOKEN.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth <= 0 and token[0] in ("}", ";"):
            return text.find("\n", token.end()) + 1 or len(text)
    return len(text)
