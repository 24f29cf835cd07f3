"""Telling a value that may be a secret from a name, a word or a placeholder."""

import re

WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
REFERENCE = re.compile(
    r"""
      \$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|[a-z]+(?:[A-Z][a-z]+)+|\d)(?:->.*)?  # A variable.
    | .*(?:\$\{|\{\{|\#\{|\{\$|<%|\[secret:).* | \$\(.* | \{.*\} | <.*> | \[.*\] | %.*% | %s | %\(.*  # A template.
    | [\w./-]*\{[a-z_]*\}[\w./-]* | V\d(?:[A-Z][a-z]+)+ | \.[a-z][\w.]*  # A format, a class or a module.
    | (?:~|\.{1,2})?/[a-z._][\w.-]*(?:/[\w.-]+)+ | (?:~|\.{1,2})/.* | \w+://[^@]*  # A path or an address.
    | [a-z_]+(?:[|:][a-z_\d,]+)*\|[a-z_\d,:]+  # Rules for a form's field.
    | (.)\1* | .*(?:\.\.\.|\*\*\*|xxxx|XXXX).*  # Something left out.
    """,
    re.VERBOSE,
)
STAND_INS = frozenset(
    """
    changeme changeit change replace your example sample dummy fake placeholder redacted todo here foo foobar
    """.split()  # noqa: SIM905
)
"""A value that has one of these words stands in for a secret."""
ORDINARY_WORDS = frozenset(
    """
    admin administrator anonymous application boolean callable confirmed configured database default development
    disabled docker elastic enabled encrypted external false function generated grafana guest hashed hidden homestead
    integer internal invalid keycloak laravel local localhost mariadb minioadmin missing mongodb mysql nullable number
    object optional override pass passphrase passwd password postgres postgresql private production prompt public pwd
    rabbitmq redis required root secret sometimes staging string test testing token true undefined unknown user
    username value wordpress x-oauth-basic
    """.split()  # noqa: SIM905
)
"""These are well-known default passwords, and what code says about a password. They hide nothing."""


def words_of(name: str) -> list[str]:
    """Split a name at its punctuation, its digits and its changes of case, and lower it."""
    return [word.lower() for word in WORD.findall(name)]


def is_placeholder(value: str) -> bool:
    """Say whether `value` only stands for a secret, as a variable, a template, a path or a default does."""
    if value.lower() in ORDINARY_WORDS or REFERENCE.fullmatch(value[:500]):
        return True
    return not is_random(value) and not STAND_INS.isdisjoint(words_of(value))


def is_random(value: str) -> bool:
    """Say whether `value` looks generated: it changes between digits and cases more often than words do."""
    pieces = WORD.findall(value)
    letters = sum(len(piece) for piece in pieces if piece.isalpha())
    in_words = sum(len(piece) for piece in pieces if _is_word(piece))
    if re.fullmatch(r"[0-9a-fA-F-]{16,}", value):
        return letters > 0 and any(map(str.isdigit, value))
    return len(pieces) >= 4 and in_words < 0.7 * letters


def is_mixed(value: str) -> bool:
    """Say whether `value` has both letters and digits."""
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def _is_word(piece: str) -> bool:
    """Say whether `piece` can be pronounced."""
    lower = piece.lower()
    if lower in ("id", "is", "to", "of", "in", "db", "by", "or", "on", "no"):
        return True
    return len(lower) >= 3 and bool(re.search("[aeiouy]", lower)) and not re.search("[^aeiouy]{5}", lower)
