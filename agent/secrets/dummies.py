"""A stand-in for a hidden .env file: its keys, each with a dummy value of the same kind as the real one."""

import re
from collections.abc import Iterator

from inhouse.agent.secrets.names import kind_of
from inhouse.agent.secrets.values import is_random, words_of

ENV_FILE = re.compile(r"\.env|\.envrc|.*\.env|\.env\..*", re.IGNORECASE)
HEADER = "# The sandbox hides this file's real values. These are dummies."
ENTRY = re.compile(
    r"""^[ \t]*(?P<export>export[ \t]+)?(?P<key>[A-Za-z_][\w.-]{0,100})[ \t]*=(?!=)[ \t]*
    (?: "(?P<double>(?:[^"\\]|\\.)*+)"? | '(?P<single>[^']*+)'? | `(?P<backtick>[^`]*+)`? | (?P<bare>[^\n]*) )""",
    re.VERBOSE | re.MULTILINE | re.DOTALL | re.ASCII,
)
KEY_BLOCK = re.compile(r"-----BEGIN .*?(?:-----END [^\n\"'`]*|\Z)", re.DOTALL)
ADDRESS = re.compile(r"(?P<scheme>[a-z][a-z\d+:-]{1,30})://(?P<user>.*@)?[^/?]*?(?P<port>:\d+)?(?P<path>[/?].*)?")
LOG_LEVELS = ("trace", "debug", "info", "warn", "warning", "error", "critical")
STAGES = ("development", "dev", "local", "test", "staging", "production", "prod")
BY_WORD = {
    "true": "false",
    "false": "false",
    "yes": "no",
    "no": "no",
    "on": "off",
    "off": "off",
    "0": "0",
    "1": "0",
    **dict.fromkeys(LOG_LEVELS, "info"),
    **dict.fromkeys(STAGES, "development"),
}
BY_NAME = {"port": "8000", "host": "localhost", "hostname": "localhost", "tz": "UTC", "timezone": "UTC"}
"""The dummies for the keys that end in these words."""
BY_SHAPE = {
    r"-?\d+": "10",
    r"-?\d*\.\d+": "0.5",
    r"\d+(?:ms|s|m|h|d)": "10s",
    r"\d+(?:\.\d+){3}": "127.0.0.1",
    r"[\w.-]+:\d{2,5}": "localhost:8000",
    r"[\w.+-]+@[\w-]+\.[\w.-]+": "dummy@example.com",
    r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}": "00000000-0000-4000-8000-000000000000",
    r"[HRE]S(?:256|384|512)": "HS256",
    r"\[.*\]": "[]",
    r"\{.*\}": "{}",
}
LONG_KEY = re.compile(r"(base64:)?([\w+/-]{32,128})(=*)", re.ASCII)
"""Libraries check the length and the encoding of such a key."""


def with_dummy_values(text: str) -> str:
    """Return the stand-in for a .env file. Comments are left out, since old secrets are often kept in them."""
    return "".join(f"{line}\n" for line in (HEADER, *_entries(text)))


def _entries(text: str) -> Iterator[str]:
    for entry in ENTRY.finditer(KEY_BLOCK.sub("key", text.replace("\r\n", "\n"))):
        key = entry["key"]
        quoted = entry["double"] or entry["single"] or entry["backtick"]
        value = quoted or re.split(r"(?:^|\s)#", entry["bare"] or "")[0].strip()
        is_end_of_base64 = not value and "_" not in key and (len(key) >= 16 or is_random(key))
        if not is_end_of_base64:
            export = "export " if entry["export"] else ""
            yield f"{export}{key}={_dummy(key, value)}"


def _dummy(key: str, value: str) -> str:
    if not value:
        return ""
    if address := ADDRESS.fullmatch(value):
        return _dummy_address(address)
    if long_key := LONG_KEY.fullmatch(value):
        return f"{long_key[1] or ''}{'A' * len(long_key[2])}{long_key[3]}"
    if kind_of(key):
        return "dummy"
    if word := BY_WORD.get(value.lower()):
        return word.upper() if value.isupper() else word.title() if value.istitle() else word
    if named := BY_NAME.get("".join(words_of(key)[-1:])):
        return named
    return next((dummy for shape, dummy in BY_SHAPE.items() if re.fullmatch(shape, value, re.DOTALL)), "dummy")


def _dummy_address(address: re.Match[str]) -> str:
    """Return an address with the same scheme. Its port is not the real or the default one, which may be granted."""
    scheme = address["scheme"]
    if scheme.startswith("sqlite"):
        return f"{scheme}:///:memory:"
    user = "dummy:dummy@" if address["user"] else ""
    path = "/0" if address["path"] else ""  # Redis and Sentry want a number there.
    return f"{scheme}://{user}localhost:9999{path}"
