"""Finding the secrets that a person gives in a sentence."""

import re
from collections.abc import Iterator

from inhouse.agent.secrets.names import ABOUT_SECRETS
from inhouse.agent.secrets.shapes import Span
from inhouse.agent.secrets.values import is_mixed, is_placeholder, is_random

VALUE = r"""(?:["'`](?P<quoted>[^"'`\n]{6,200})["'`]|(?P<bare>[^\s"'`]{6,200}?)(?=[.,;:)]?["'`]?[.,;:)]?(?:\s|\Z)))"""
INTRODUCED = re.compile(
    r"(?i)\b(?P<name>pass(?:word|wd|phrase|code)|pwd?|secret|token|api[ ]key)"
    r"(?:[ ](?:for|of|to)(?:[ ][\w.@-]{1,40}){1,3}?)?"
    rf"(?:[ ](?:is|to|was)(?:[ ]now)?:?|:)?[ ]{VALUE}"
)
LOGIN = r"(?:log|sign)(?:s|g?ed|g?ing)?[ -]?(?:in(?:to)?|on)|authenticate|connect"
ACCOUNT = r"login|credentials?|creds|account|user(?:name)?"
USER_AND_PASSWORD = re.compile(
    rf"""(?ix)
    \b (?: (?:{LOGIN})\b [^\n]{{0,80}}? \b(?:as|with|using)[ ] (?:(?:the[ ])?(?:{ACCOUNT})[ ])?
         | (?:{ACCOUNT}) (?:[ ]?/[ ]?pass\w{{0,4}})? (?:[ ]for(?:[ ][\w.-]{{1,40}}){{1,3}}?)?
           (?:[ ](?:is|are):?|:) \s{{1,4}}
         | (?=(?:admin|root)["'`]?[ ]/[ ]) )
    ["'`(]? [\w.@+\\-]{{1,80}} ["'`]?
    (?: [ ]?[/:|][ ]? | (?P<conjunction>,?[ ](?:with|and|using)[ ]|,[ ]) )
    {VALUE}"""
)
CODE = re.compile(r"[_(/=]|\.[a-z]|^(?i:sha|utf|base|argon|oauth|pbkdf|bcrypt|[hr]s\d)")
"""This matches the signs that a word is a name, a path or an algorithm."""

SECRET_MENTION = re.compile(r"(?i)(?<![a-z])(?:pass(?:word|wd|phrase)|secret|token|(?:api)?key|credential)s?(?![a-z])")
LOGIN_MENTION = re.compile(rf"(?i)\b(?:{LOGIN}|{ACCOUNT}|admin|root|pass(?:word|wd|phrase)?s?|pwd?)\b")
LONG_WORD = re.compile(r"(?<![\w+/=.-])[\w+/-]{16,}+=*+(?![(\w]|\.\w)", re.ASCII)
WORD_WITH_SYMBOL = re.compile(
    r"(?<![\w!@#$%^&*?+=.-])(?=[\w+-]{0,60}\w[!@#$%^&*])[\w!@#$%^&*?+-]{8,64}+(?![(\[=/]|\.\w)", re.ASCII
)
HASH_BEFORE = re.compile(r"(?i)(?:commit|sha\d*|hash|revision|checksum|digest|id|git \w+)\W{1,3}\Z")


def in_prose(text: str) -> Iterator[Span]:
    """Yield where a person's own words give a secret."""
    yield from _introduced(text)
    yield from _after_a_user_name(text)
    yield from _tokens_near_a_mention(text)
    yield from _passwords_near_a_mention(text)


def _introduced(text: str) -> Iterator[Span]:
    """Yield the secrets that follow their name, as in "my password is ..." or "use this token: ..."."""
    for found in INTRODUCED.finditer(text):
        assert found.lastgroup
        value = found[found.lastgroup]
        is_password = found["name"].lower().startswith("pass")
        is_quoted_password = is_password and found["quoted"] and not ABOUT_SECRETS.search(value)
        is_chosen = (is_quoted_password or is_mixed(value)) and not CODE.search(value)
        if not is_placeholder(value) and (is_random(value) or is_chosen):
            yield found.span(found.lastgroup)


def _after_a_user_name(text: str) -> Iterator[Span]:
    """Yield the passwords that follow a user's name, as in "log in as ann / ..." or "credentials: ann:..."."""
    for found in USER_AND_PASSWORD.finditer(text):
        assert found.lastgroup
        value = found[found.lastgroup]
        if is_placeholder(value) or re.search(r"^/|\.[a-z]{1,5}\Z|/[a-z]{3}", value):  # It is a path or an address.
            continue
        is_generated = is_mixed(value) and is_random(value)
        is_chosen = (is_mixed(value) or re.search(r"\w[!@#$%&*]\w", value)) and not CODE.search(value)
        # Any word may follow "with" or "and", so there a password must look generated.
        if is_generated or (is_chosen and not found["conjunction"]):
            yield found.span(found.lastgroup)


def _tokens_near_a_mention(text: str) -> Iterator[Span]:
    """Yield the long random words that stand near a word such as "token"."""
    for word in LONG_WORD.finditer(text):
        start, end = word.span()
        if is_mixed(word[0]) and is_random(word[0]) and not is_placeholder(word[0]):
            is_hash = HASH_BEFORE.search(text, max(0, start - 20), start)
            if not is_hash and _is_near(SECRET_MENTION, word):
                yield start, end


def _passwords_near_a_mention(text: str) -> Iterator[Span]:
    """Yield the words with both cases, a digit and a symbol that stand near a word such as "login"."""
    for word in WORD_WITH_SYMBOL.finditer(text):
        value = word[0]
        has_both_cases = not (value.islower() or value.isupper())
        # An issue or a version, such as Shop#1234, has the same form.
        is_reference = re.fullmatch(r"[A-Za-z_-]+[#@]v?\d+", value) and not _is_near(SECRET_MENTION, word)
        is_password = has_both_cases and is_mixed(value) and not is_reference and not is_placeholder(value)
        if is_password and _is_near(LOGIN_MENTION, word):
            yield word.span()


def _is_near(mention: re.Pattern[str], word: re.Match[str]) -> bool:
    return bool(mention.search(word.string, max(0, word.start() - 200), word.end() + 100))
