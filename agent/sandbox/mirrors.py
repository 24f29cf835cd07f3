"""The user's settings for package mirrors, as commands get them: only known keys, and no credentials.

They matter offline too, since a cache is looked up by the mirror that it was filled from.
"""

import configparser
import contextlib
import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from inhouse.agent.sandbox.caches import place_below
from inhouse.agent.secrets.masks import Masks
from inhouse.agent.secrets.values import is_random

VARIABLES = re.compile(
    "UV_(DEFAULT_INDEX|INDEX|INDEX_URL|EXTRA_INDEX_URL)|PIP_((EXTRA_)?INDEX_URL|TRUSTED_HOST)"
    "|npm_config_registry|(NPM_CONFIG|COREPACK_NPM)_REGISTRY|GO(PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB)"
)
PIP_KEYS = ("index-url", "extra-index-url", "trusted-host", "find-links", "no-index", "timeout", "cert")
NPM_KEYS = re.compile(r"(@[\w.-]+:)?registry|strict-ssl|cafile")
TOML_KEYS = re.compile(
    r"source(\.[^.]+(\.(replace-with|registry|git|branch|tag|rev))?)?|registries(\.[^.]+(\.(index|protocol))?)?"
    r"|registry(\.default)?|(extra-)?index-url|index(\.(name|url|default|explicit))?"
)
"""The dotted keys of Cargo's and uv's files, with the tables that lead to them."""
MAVEN_TAGS = {
    *("mirrors", "mirror", "mirrorOf", "blocked", "id", "name", "url", "layout", "profiles", "profile"),
    *("repositories", "repository", "pluginRepositories", "pluginRepository", "releases", "snapshots", "enabled"),
    *("activeProfiles", "activeProfile", "activation", "activeByDefault"),
}
LOGIN = re.compile(r"(?<=://)\S*@")
QUERY = re.compile(r"[?#]\S*")


def mirror_variables(environment: Mapping[str, str]) -> dict[str, str]:
    cleaned = {name: _cleaned(value) for name, value in environment.items() if VARIABLES.fullmatch(name)}
    return {name: value for name, value in cleaned.items() if value}


def mirror_files(home: Path, environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each file's place below home, and its text. One that cannot be read or understood is left out."""
    filters: dict[str, Callable[[str], str]] = {
        ".config/pip/pip.conf": _pip,
        ".pip/pip.conf": _pip,
        ".config/uv/uv.toml": _toml,
        ".npmrc": lambda text: _assignments(text, NPM_KEYS),
        ".config/go/env": lambda text: _assignments(text, VARIABLES),
        ".cargo/config.toml": _toml,
        ".cargo/config": _toml,
        ".m2/settings.xml": _maven,
    }
    for name, keep_known in filters.items():
        with contextlib.suppress(OSError, ValueError, configparser.Error, ElementTree.ParseError):
            yield name, keep_known(place_below(home, name, environment).read_text(encoding="utf-8-sig"))


def _cleaned(value: str) -> str:
    """Return a value without the logins and queries of its addresses, or nothing if a token may be left in it."""
    value = QUERY.sub("", LOGIN.sub("", value.strip()))
    folders = [folder for path in re.findall(r"://[^/\s]*(/\S*)", value) for folder in path.split("/")]
    if any(len(folder) >= 12 and is_random(folder) for folder in folders) or Masks().masked(value) != value:
        return ""
    return value


def _pip(text: str) -> str:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    lines = []
    for section in parser.sections():
        lines.append(f"[{section}]\n")
        for key, value in parser.items(section):
            if key.replace("_", "-") in PIP_KEYS and (cleaned := _cleaned(value)):
                lines.append(f"{key} = {' '.join(cleaned.split())}\n")
    return "".join(lines)


def _assignments(text: str, keys: re.Pattern[str]) -> str:
    lines = []
    for line in text.splitlines():
        key, _, value = line.partition("=")
        if keys.fullmatch(key.strip()) and (cleaned := _cleaned(re.split(r"\s[;#]", value)[0].strip("\"' "))):
            lines.append(f"{key.strip()}={cleaned}\n")
    return "".join(lines)


def _toml(text: str) -> str:
    return known_toml(tomllib.loads(text))


def known_toml(table: Mapping[str, object]) -> str:
    """Return the known keys of Cargo's or uv's settings, as TOML."""
    return "".join(f"{pair}\n" for pair in _toml_pairs(table, ""))


def _toml_pairs(table: Mapping[str, object], prefix: str) -> Iterator[str]:
    for key, value in table.items():
        path = prefix + key.replace(".", "_")
        if TOML_KEYS.fullmatch(path):
            yield f"{json.dumps(key)} = {_toml_value(value, path)}"


def _toml_value(value: object, path: str) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_toml_pairs(value, f"{path}.")) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(_toml_value(item, path) for item in value) + "]"
    if isinstance(value, bool):
        return json.dumps(value)
    if not (cleaned := _cleaned(str(value))):
        raise ValueError("The other keys may depend on this one.")
    return json.dumps(cleaned)


def _maven(text: str) -> str:
    return ElementTree.tostring(_maven_element(ElementTree.fromstring(text)), encoding="unicode")


def _maven_element(element: ElementTree.Element) -> ElementTree.Element:
    kept = ElementTree.Element(element.tag.rpartition("}")[2])
    kept.text = _cleaned(element.text or "")
    kept.extend(_maven_element(child) for child in element if child.tag.rpartition("}")[2] in MAVEN_TAGS)
    return kept
