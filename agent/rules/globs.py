"""The globs of rules as regular expressions, by way of wcmatch, which is loaded only when a path is judged."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable

SPECIAL = re.compile(r"(?P<brackets>\[[!^]?[^\]\\\[/!^][^\]\\\[/]*\])|[\\\[()|]")
"""This matches what wcmatch would read in another way than a rule means it."""


@functools.cache
def path_regex(patterns: tuple[str, ...], top: str, home: str, any_case: bool) -> re.Pattern[str]:
    """Return an expression for the paths that the patterns match, and all below them. A path must end in a slash."""
    from wcmatch import glob

    # All names share one glob, which is much quicker to compile and to match.
    names = [pattern for pattern in patterns if "/" not in pattern and pattern not in ("**", ".")]
    globs = [f"{_escaped(top)}/**/{_any_of(names)}/**"] if names else []
    for pattern in patterns:
        if pattern not in names:
            globs += _absolute(pattern, top, home)
    flags = glob.DOTMATCH | glob.EXTMATCH | glob.GLOBSTAR
    expressions, _ = glob.translate(globs, flags=flags, limit=0)
    return re.compile("|".join(expressions), re.IGNORECASE if any_case else 0)


def name_regex(names: Collection[str]) -> re.Pattern[str]:
    """Return an expression for the names that any of the globs matches, in any case."""
    from wcmatch import fnmatch

    # The names that begin with a star share it, so that a name is scanned once for all of them.
    endings = [name[1:] for name in names if name.startswith("*")]
    globs = [_any_of(name for name in names if not name.startswith("*"))]
    if endings:
        globs.append(f"*{_any_of(endings)}")
    expressions, _ = fnmatch.translate(globs, flags=fnmatch.DOTMATCH | fnmatch.EXTMATCH)
    return re.compile("|".join(expressions), re.IGNORECASE)


def _absolute(pattern: str, top: str, home: str) -> list[str]:
    """Return a pattern as globs that start at the root. One with a leading slash may start at `top` or at the root."""
    parts = [part for part in pattern.removeprefix("~/").split("/") if part not in ("", ".")]
    if pattern.startswith("~/"):
        bases = [home]
    elif pattern.startswith("/"):
        bases = [top, "/"]
    else:
        bases = [top]
        if "/" not in pattern[:-1]:
            parts.insert(0, "**")
    rest = [part if part == "**" else _any_of([part]) for part in parts]
    return ["/".join([_escaped(base), *rest, "**"]) for base in bases]


def _escaped(text: str) -> str:
    from wcmatch import glob

    return glob.escape(text.rstrip("/"))


def _any_of(names: Iterable[str]) -> str:
    """Return one glob for several names. An accent may be one character with its letter, or two."""
    forms = set[str]()
    for name in names:
        forms |= {name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)}
    return f"@({'|'.join(SPECIAL.sub(_for_wcmatch, form) for form in sorted(forms))})"


def _for_wcmatch(special: re.Match[str]) -> str:
    """Escape a character. Brackets match one of their characters, or themselves, as in app/[id]/page.tsx."""
    literal = _escaped(special[0])
    return f"@({special[0]}|{literal})" if special["brackets"] else literal
