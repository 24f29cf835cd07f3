"""Finding secrets by the name that they are given, in code, in configuration and in a sentence."""

import re
from collections.abc import Iterator
from typing import Literal

from inhouse.agent.secrets.shapes import Span
from inhouse.agent.secrets.values import is_mixed, is_placeholder, is_random, words_of

Kind = Literal["password", "token", "key"]
"""A person may have chosen a password. A token has digits or is random. A mere key counts only if it is long too."""

NAME_END = re.compile(r"(?:pass|pw|psk|secret|token|key|auth|credential|salt|pepper)[\w.-]{0,30}+", re.ASCII)
NAME_START = re.compile(r"[\w.-]{0,60}", re.ASCII)
"""It is matched against the reversed text."""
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

VALUE = re.compile(
    r"""
    (?:
        (?P<assigned>
            (?:\\?["'])?\]?[ \t]{0,40}
            (?:(?::[ ]?|[ ])(?:&?str|[Ss]tring|SecretStr|bytes)[ ]?(?==))?  # A type.
            (?::=|=>|\?=|=(?!=)|:(?!:))[ \t]{0,40}
            (?:[|>]-?\r?\n[ ]{1,40})?  # YAML's block.
        )
      | ["']?(?:\r?\n[ +-]{1,40}value:[ ]|[ ]value=|,\s{1,40}"value":[ ]?)  # A pair of a name and a value.
      | (?P<argument>["'],[ ]{0,40})(?:default=)?(?=b?["'])  # As in define("NAME", "value").
      | (?:["'][\])])?[ ](?:\|\||\?\?|\?:|or)[ ](?=["'])  # A fallback.
      | (?P<setter>\()(?=["'])
      | (?P<element>>)
      | (?P<spaced>[ \t]{1,40})
    )
    (?:
        (?:b|SecretStr\(|\[\]byte\()?(?:"(?P<double>[^"\n]*+)"|'(?P<single>[^'\n]*+)'|\\"(?P<escaped>[^"\\\n]*+)\\")
      | (?P<bare>(?:[^\s"'`,;<>(){}\[\]\\&]|&(?!\w{1,30}=))++)
    )
    """,
    re.VERBOSE | re.ASCII,
)
VALUE_END = re.compile(r"[ \t]{0,40}(?:\r?\n|\Z)|[ \t]{1,40}[#;]|[\"'`]|\\[n\"]")
REST_OF_LINE = re.compile(r"""[^\s"'`]{12,200}+(?<![,;])(?=[ \t]{0,40}(?:\r?\n|\Z|[ \t]#))""")
WORDS_TO_END = re.compile(r"\w{1,20}+(?: \w{1,20}+){2,24}+(?=\r?\n|\Z)")
IDENTIFIER = re.compile(r"[-&*!@:$]?[A-Za-z_]\w*(?:(?:\.|::|->|\?\.)[A-Za-z_]\w*)*[:?!.]?", re.ASCII)
LONGEST_REREAD = 200

MENTION = re.compile(r"(?i)(?<![a-z])(?:pass(?:word|wd|phrase)|secret|token|(?:api)?key|credential)s?(?![a-z])")
LONG_WORD = re.compile(r"(?<![\w+/=.-])[\w+/-]{16,}+=*+(?![(\w]|\.\w)", re.ASCII)
HASH_BEFORE = re.compile(r"(?i)(?:commit|sha\d*|hash|revision|checksum|digest|id|git \w+)\W{1,3}\Z")
TOLD = re.compile(
    r"""(?i)\b(?P<name>pass(?:word|phrase)|secret|token|api[ ]key)(?:[ ](?:for|of|to)(?:[ ][\w.@-]{1,40}){1,3}?)?"""
    r"""(?:[ ](?:is|to|was)(?:[ ]now)?:?|:)?[ ]"""
    r"""(?:["'`](?P<quoted>[^"'`\n]{6,200})["'`]|(?P<bare>[^\s"'`]{6,200}?)(?=[.,;:)]?(?:\s|\Z)))"""
)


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
        if not (kind := kind_of(name)) or not (found := VALUE.match(text, position)):
            continue
        assert found.lastgroup
        if rest := _rest_of_line(name, found):
            position = rest.end()
            yield rest.span()
            continue
        span = found.span(found.lastgroup)
        is_secret = _is_secret(name, kind, found, text[max(0, name_start - 3) : name_start])
        if is_secret:
            yield span
        if is_secret or span[1] - span[0] > LONGEST_REREAD:
            position = span[1]


def told(text: str) -> Iterator[Span]:
    """Yield where a person's own words give a secret, as in "my password is ..." or "use this token: ..."."""
    for found in TOLD.finditer(text):
        assert found.lastgroup
        value = found[found.lastgroup]
        is_password = found["name"].lower().startswith("pass")
        is_word = is_password and found["quoted"] and not ABOUT_SECRETS.search(value)
        is_code = re.search(r"[_(/=]|\.[a-z]|^(?i:sha|utf|base|argon|oauth|pbkdf|bcrypt|[hr]s\d)", value)
        if not is_placeholder(value) and (is_random(value) or ((is_word or is_mixed(value)) and not is_code)):
            yield found.span(found.lastgroup)
    for word in LONG_WORD.finditer(text):
        start, end = word.span()
        if is_mixed(word[0]) and is_random(word[0]) and not is_placeholder(word[0]):
            is_hash = HASH_BEFORE.search(text, max(0, start - 20), start)
            if not is_hash and MENTION.search(text, max(0, start - 200), end + 100):
                yield start, end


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


def _is_secret(name: str, kind: Kind, found: re.Match[str], before_name: str) -> bool:
    assert found.lastgroup
    value = found[found.lastgroup]
    if len(value) < 6 or "[secret:" in f"{before_name[-1:]}{name}:" or is_placeholder(value):
        return False
    if found["argument"] and not before_name[:-1].rstrip().endswith("("):
        return False
    if found["assigned"] and before_name[-1:] == found[0][-1] and found[0].count(found[0][-1]) == 2:
        return False  # The quote ends the string that the name is in, as in "password=" + value + "&".
    if found["setter"] and not re.search(r"(?:^|\.)(?:set|with|password\Z)", name):
        return False
    if found["element"] and not (before_name.endswith("<") and found.string.startswith("</", found.end())):
        return False
    if found["bare"] and not _is_literal(name, found):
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
    if found["element"]:
        return True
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
        return is_mixed(value) and (
            is_variable or (is_last and not value.isupper() and bool(re.search(r"\d\d", value)))
        )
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
