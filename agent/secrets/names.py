"""Finding secrets by the name that they are given, in code and in configuration."""

import re
from collections.abc import Iterator
from typing import Literal

from inhouse.agent.secrets.shapes import Span
from inhouse.agent.secrets.values import is_mixed, is_placeholder, is_random, words_of

Kind = Literal["password", "token", "key"]
"""A person may have chosen a password. A token has digits or is random. A mere key counts only if it is long too."""

NAME_END = re.compile(r"(?:pass|pw|psk|secret|token|key|auth|credential|salt|pepper)[\w.-]{0,30}+", re.ASCII)
NAME_START = re.compile(r"[\w.-]{0,60}", re.ASCII)
"""This is matched against the reversed text."""
QUALIFIERS = {"base", "data", "value", "string", "str", "hex", "b", "prod", "production", "staging", "dev", "live"}
KINDS_OF_KEY = {
    *("access", "account", "admin", "api", "app", "auth", "client", "encryption", "hmac", "jwt", "license", "master"),
    *("preshared", "private", "shared", "signing"),
}
PASSWORD = re.compile(
    r"\w*(?:passw(?:or)?d|passphrase|secret|secretkey)|(?:require|store|key|db)?pass|pwd?|psk|masterauth"
)
TOKEN = re.compile(r"\w*(?:token|apikey|accesskey|privatekey)|credentials?|salt|pepper")
ABOUT_SECRETS = re.compile(r"pass|pwd|secret|token|key|credential|auth", re.IGNORECASE)
SMALL_WORDS = {"a", "an", "and", "be", "for", "if", "in", "is", "must", "not", "of", "or", "the", "this", "to", "with"}

BREAK = r"(?:[ \t]{0,40}(?:\\|(?:\#|//)[^\n]{0,200}+)?\r?\n[+-]?[ \t]{1,80}+){1,3}"
"""This matches where a formatter has wrapped a statement, with any comments there and the sign of a diff's line."""
GAP = rf"(?:{BREAK}|[ \t]{{0,40}})"
OPENING = rf"""(?:(?:SecretStr|\[\]byte)?\({GAP})?[bru]?"""
"""This matches what may stand before the quote of a value."""
VALUE = re.compile(
    rf"""
    (?:
        (?P<assigned>
            (?:\\?["'])?\]?[ \t]{{0,40}}
            (?:(?::[ ]?|[ ])(?:&?str|[Ss]tring|SecretStr|bytes)[ ]?(?==))?  # A type.
            (?::=|=>|\?=|=(?!=)|:(?!:))
            (?:
                {BREAK}(?={OPENING}["'][^\n]{{0,2000}}+(?<!:)|[^\s"']{{1,2000}}+(?<!:)\r?(?:\n|\Z))
              | [ \t]{{0,40}}(?:[|>]-?\r?\n[ ]{{1,40}})?  # YAML's block.
            )
        )
      | ["']?(?:\r?\n[ +-]{{1,40}}value:[ ]|(?:{BREAK}|[ ])value=|,\s{{1,40}}"value":[ ]?)  # A name and a value.
      | (?P<argument>["'],{GAP})(?:default=)?(?=b?["'])  # As in define("NAME", "value").
      | (?:["'][\])])?(?:{BREAK}|[ ])(?:\|\||\?\?|\?:|or)(?:{BREAK}|[ ])(?=["'])  # A fallback.
      | (?P<setter>\({GAP})(?=["'])
      | (?P<element>>(?:{BREAK})?)
      | (?P<spaced>[ \t]{{1,40}}(?:\\\r?\n[ \t]{{0,80}})?)(?!\()
    )
    (?:
        {OPENING}(?:"(?P<double>[^"\n]*+)"|'(?P<single>[^'\n]*+)'|\\"(?P<escaped>[^"\\\n]*+)\\")
      | (?P<bare>(?:[^\s"'`,;<>(){{}}\[\]\\&]|&(?!\w{{1,30}}=))++)
    )
    """,
    re.VERBOSE | re.ASCII,
)
NEXT_PIECE = re.compile(
    rf"""(?:[ ]?(?P<before>[+.]|[ ]\\(?=\r?\n))|[,;](?=\r?\n\+))?{BREAK}(?P<after>[+.][ ]?)?b?"""
    r"""(?P<quote>["'])(?P<piece>(?:(?!(?P=quote)).){1,2000}+)(?P=quote)(?![ ]?[:=])"""
)
"""This matches a string on the next line that continues a value, or that replaces it in a diff."""
CLOSING_TAG = re.compile(r"\s{0,80}</")
VALUE_END = re.compile(r"[ \t]{0,40}(?:\r?\n|\Z)|[ \t]{1,40}[#;]|[\"'`]|\\[n\"]")
REST_OF_LINE = re.compile(r"""[^\s"'`]{12,200}+(?<![,;])(?=[ \t]{0,40}(?:\r?\n|\Z|[ \t]#))""")
WORDS_TO_END = re.compile(r"\w{1,20}+(?: \w{1,20}+){2,24}+(?=\r?\n|\Z)")
IDENTIFIER = re.compile(r"[-&*!@:$]?[A-Za-z_]\w*(?:(?:\.|::|->|\?\.)[A-Za-z_]\w*)*[:?!.]?", re.ASCII)
LONGEST_REREAD = 200


def kind_of(name: str) -> Kind | None:
    """Return the kind of secret that a variable of this name holds, if any."""
    words = [word for word in words_of(name) if not word.isdigit()]
    while words and words[-1] in QUALIFIERS:
        words.pop()
    if not words:
        return None
    *before, last = words
    if PASSWORD.fullmatch(last) or words[-2:] == ["secret", "key"]:
        return "password"
    if TOKEN.fullmatch(last) or (last == "key" and not KINDS_OF_KEY.isdisjoint(before)):
        return "token"
    if last == "auth" or (last == "key" and name.isupper() and "PUBLIC" not in name):
        return "key"
    return None


def wrapped(text: str) -> set[str]:
    """Return the named secrets that their own line does not give away."""
    values = {text[start:end] for start, end in named(text)}
    if not values:
        return values
    return values - {line[start:end] for line in text.split("\n") for start, end in named(line)}


def named(text: str) -> Iterator[Span]:
    """Yield where `text` gives a secret to a name such as `password`, in any usual syntax."""
    lowered = text.encode("ascii", errors="replace").lower().decode()  # Unlike str.lower, this keeps every offset.
    position = 0
    while end := NAME_END.search(lowered, position):
        position = end.end()
        start = NAME_START.match(text[max(0, end.start() - 60) : end.start()][::-1])
        assert start
        name_start = end.start() - start.end()
        name = text[name_start:position]
        kind = kind_of(name)
        found = VALUE.match(text, position) if kind else None
        if not (kind and found):
            continue
        if rest := _rest_of_line(name, found):
            position = rest.end()
            yield rest.span()
            continue
        pieces = _pieces(found)
        values = [text[first:last] for first, last in pieces]
        is_secret = _is_value_of(name, found, text[max(0, name_start - 100) : name_start]) and any(
            _is_secret(name, kind, found, value) for value in {values[0], "".join(values)}
        )
        if is_secret:
            yield from ((first, last) for first, last in pieces if first < last)
        if is_secret or sum(map(len, values)) > LONGEST_REREAD:
            position = pieces[-1][1]


def _pieces(found: re.Match[str]) -> list[Span]:
    """Return the span of the value, and those of the strings that continue it on the next lines."""
    assert found.lastgroup
    pieces = [found.span(found.lastgroup)]
    if found["bare"]:
        return pieces
    position = found.end()
    while more := NEXT_PIECE.match(found.string, position):
        if not (more["before"] or more["after"] or "\n" in found[0] or "(" in found[0]):
            break
        pieces.append(more.span("piece"))
        position = more.end()
    return pieces


def _rest_of_line(name: str, found: re.Match[str]) -> re.Match[str] | None:
    """Return a secret with no quotes that goes on to the end of its line, past a space, a bracket or a comma."""
    if not (found["bare"] and found["assigned"]):
        return None
    words = WORDS_TO_END.match(found.string, found.start("bare"))
    if words and name.lower().endswith("passphrase") and _is_passphrase(name, words[0]):
        return words
    whole = REST_OF_LINE.match(found.string, found.start("bare"))
    if not whole or whole.end() == found.end() or is_placeholder(whole[0]) or re.search(r"[&;]\w{3,}=", whole[0]):
        return None
    is_configuration = name.isupper() and found["assigned"] in ("=", ": ")
    may_be_code = IDENTIFIER.fullmatch(found["bare"]) or found["bare"][0] in "$&*!-"
    is_generated = is_mixed(whole[0]) and is_random(whole[0])
    return whole if is_generated and (is_configuration or not may_be_code) else None


def _is_value_of(name: str, found: re.Match[str], before_name: str) -> bool:
    """Say whether the syntax around a name really gives it the literal value that was found."""
    if "[secret:" in f"{before_name[-1:]}{name}:":
        return False
    if found["argument"]:
        # A list with one item a line is no call.
        opening = r"\w\(\s*.\Z" if "\n" in found["argument"] else r"\(\s*.\Z"
        return bool(re.search(opening, before_name))
    if found["assigned"] and before_name[-1:] == found[0][-1] and found[0].count(found[0][-1]) == 2:
        return False  # The quote ends the string that the name is in, as in "password=" + value + "&".
    if found["setter"]:
        return bool(re.search(r"(?:^|\.)(?:set|with|password\Z)", name))
    if found["element"]:
        return before_name.endswith("<") and bool(CLOSING_TAG.match(found.string, found.end()))
    return not found["bare"] or _is_literal(name, found)


def _is_secret(name: str, kind: Kind, found: re.Match[str], value: str) -> bool:
    """Say whether a value looks like a secret of the kind that its name stands for."""
    if len(value) < 6 or is_placeholder(value):
        return False
    if " " in value:
        if len(value) >= 24 and is_mixed(value) and is_random(value) and value.isascii():
            return kind != "key" and not found["spaced"]
        return kind == "password" and not (found["spaced"] or found["argument"]) and _is_passphrase(name, value)
    if is_random(value) and len(value) >= {"password": 8, "token": 10, "key": 20}[kind]:
        return True
    if kind == "key":
        return False
    if is_mixed(value):
        return kind == "password" or len(value) >= 10
    if found["spaced"] or (found["argument"] and not name.isupper()):
        return False
    return kind == "password" and _is_chosen(name, value)


def _is_literal(name: str, found: re.Match[str]) -> bool:
    """Say whether a value with no quotes is text, as in YAML or a shell, and not code or part of a sentence."""
    value = found["bare"]
    if re.search(r"[:=]\s*\n", found["assigned"] or "") and not is_mixed(value):
        return False  # It may be the body of a statement, as in "if not password:".
    if found.string.startswith(("(", "["), found.end()):
        return False
    is_generated = is_mixed(value) and is_random(value) and not ABOUT_SECRETS.search(value)
    if is_generated and not re.search(r"\.[a-z_]+\d*\Z", value):  # That would be an attribute.
        return True
    is_last = bool(VALUE_END.match(found.string, found.end()))
    if found["spaced"]:
        return (is_last or name.startswith("-")) and not re.search(r"[_./=]", value)
    if not IDENTIFIER.fullmatch(value):
        return is_last or found["assigned"] == "="
    is_variable = found["assigned"] == "=" and name.isupper()
    if re.search(r"\.[A-Za-z_]|::|->", value) or (value.isupper() and value.isalpha()):
        return False
    if "_" in value:
        is_yaml_value = is_last and not value.isupper() and bool(re.search(r"\d\d", value))
        return is_mixed(value) and (is_variable or is_yaml_value)
    if is_variable:
        return True
    if is_mixed(value):
        is_in_connection_string = found["assigned"] == "=" and found.string.startswith(";", found.end())
        return (is_last or is_in_connection_string) and not re.fullmatch(r"(?i)[a-z]*(?:pass|secret)[a-z]*\d", value)
    return is_last and "=" not in (found["assigned"] or "") and value.islower()


def _is_chosen(name: str, value: str) -> bool:
    """Say whether a value that is not mixed is a password, and not a label, a rule or the name of something else."""
    if len(value) < 8 or value.istitle() or not value.isascii() or re.search(r"[|:/\\.]", value):
        return False
    if re.fullmatch(r"\w+(?:-\w+){2,}", value) and (name.isupper() or "pass" in name):
        return True
    if name.isupper():
        return set(words_of(name)).isdisjoint(words_of(value))
    return not ABOUT_SECRETS.search(value) and "_" not in value


def _is_passphrase(name: str, value: str) -> bool:
    """Say whether words are a passphrase, and not a message about one."""
    words = value.lower().split()
    is_plain = all(word.isalnum() for word in words) and value.isascii() and not ABOUT_SECRETS.search(value)
    if name.lower().endswith("passphrase"):
        return is_plain
    return is_plain and len(words) >= 3 and not value[0].isupper() and SMALL_WORDS.isdisjoint(words)
