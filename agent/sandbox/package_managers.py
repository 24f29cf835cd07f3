"""Where package managers look in the sandbox: at the mirror that is named for them, or else only in their caches."""

import contextlib
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from inhouse.agent.rules.files import settings_text
from inhouse.agent.rules.network import LOCALHOST, Address, Mirrors
from inhouse.agent.rules.policy import Policy
from inhouse.agent.sandbox.caches import OFFLINE
from inhouse.agent.sandbox.mirrors import known_toml, mirror_files, mirror_variables

SETTINGS_OF = {
    "UV_OFFLINE": r"^UV_|uv\.toml|pyproject\.toml",
    "PIP_RETRIES": r"^PIP_|pip\.conf",
    "npm_config_offline": r"^npm_|^NPM_|\.npmrc",
    "CARGO_NET_OFFLINE": r"^CARGO_|\.cargo/",
    "GOPROXY": r"^GOPROXY|go/env",
    "MAVEN_ARGS": r"\.m2/",
}
"""For each variable that keeps a package manager offline, the names of the variables and files that direct it."""
PROJECT_FILES = ("uv.toml", "pyproject.toml", ".npmrc", ".cargo/config.toml")
ONLINE = {"UV_OFFLINE": "false", "npm_config_offline": "false", "CARGO_NET_OFFLINE": "false"}
URL = re.compile(r"https?://[^\s/\"'<,|]+")
INDEX_OPTION = re.compile(rf"(?i)(?:index|registry|\s-i)[\w-]*[=\s][\"']?(?:sparse\+)?({URL.pattern})")


def manager_settings(
    policy: Policy, root: Path, home: Path, environment: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the package managers' variables, and their files by place below home.

    The named mirrors beat the user's own settings. A manager with nowhere to go is kept offline.
    """
    variables = mirror_variables(environment)
    variables |= _named_variables(policy.mirrors, variables)
    files = dict(mirror_files(home, environment))
    if policy.mirrors.cargo:
        own = files.pop(".cargo/config", files.get(".cargo/config.toml", ""))
        files[".cargo/config.toml"] = _with_cargo_mirror(own)
    if policy.sandbox.network:
        return variables, files
    reachable = _reachable(policy)
    texts = variables | files | (_project_settings(root) if reachable else {})
    leading = [name for name, text in texts.items() if _any_among(URL.findall(text), reachable)]
    for variable, pattern in SETTINGS_OF.items():
        if not any(re.search(pattern, name) for name in leading):
            variables[variable] = OFFLINE[variable]
    return variables, files


def _named_variables(mirrors: Mirrors, own: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that lead to the named mirrors. `own` are those that the user has set."""
    variables = dict[str, str]()
    if mirrors.pypi:
        variables |= dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), mirrors.pypi)
        # pip ignores a mirror on plain HTTP unless its host is trusted.
        if plain := [urlsplit(url).netloc for url in mirrors.urls if url.startswith("http://")]:
            variables["PIP_TRUSTED_HOST"] = " ".join([*own.get("PIP_TRUSTED_HOST", "").split(), *plain])
    if mirrors.npm:
        variables |= dict.fromkeys(("npm_config_registry", "NPM_CONFIG_REGISTRY"), mirrors.npm)
        variables["npm_config_audit"] = "false"  # An audit uploads the list of packages.
    if mirrors.cargo:
        variables["CARGO_REGISTRIES_INHOUSE_INDEX"] = f"sparse+{mirrors.cargo}"
        # Cargo wants a token if the mirror has a login. The proxy sends the real one.
        variables["CARGO_REGISTRIES_INHOUSE_CREDENTIAL_PROVIDER"] = "cargo:token-from-stdout echo none"
    if mirrors.go:  # Few mirrors carry the public checksum database. go.sum is checked without it.
        variables |= {"GOPROXY": mirrors.go, "GOSUMDB": own.get("GOSUMDB", "off")}
    return variables


def for_command(command: Sequence[str], policy: Policy, *, is_offline: bool) -> Mapping[str, str]:
    """Return the variables for a command that gets no port, or that itself names an index which it may reach."""
    if is_offline:
        return OFFLINE
    return ONLINE if _any_among(INDEX_OPTION.findall(" ".join(command)), _reachable(policy)) else {}


def _with_cargo_mirror(own: str) -> str:
    """Return the user's settings for Cargo, with the mirror in place of crates.io."""
    settings = tomllib.loads(own)
    settings.setdefault("source", {})["crates-io"] = {"replace-with": "inhouse"}
    return known_toml(settings)


def _reachable(policy: Policy) -> set[Address]:
    named = map(Address.of, (*policy.mirrors.urls, *policy.sandbox.hosts))
    return {*named, *(Address(host, port) for host in LOCALHOST for port in policy.sandbox.ports)}


def _any_among(urls: Sequence[str], reachable: Collection[Address]) -> bool:
    for url in urls:
        with contextlib.suppress(ValueError):
            if Address.of(url) in reachable:
                return True
    return False


def _project_settings(root: Path) -> dict[str, str]:
    texts = {}
    for name in PROJECT_FILES:
        with contextlib.suppress(OSError, ValueError):
            texts[str(root / name)] = settings_text(root / name)
    return texts
