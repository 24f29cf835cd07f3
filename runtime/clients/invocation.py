"""The command line, variables and files with which a client is launched."""

import fnmatch
import json
import os
import shutil
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.runtime.clients.catalog import Client, Launch, known
from inhouse.runtime.clients.server import Server


@dataclass(frozen=True)
class Invocation:
    command: Sequence[str]
    variables: Mapping[str, str]


def require_launchable(client: Client) -> Launch:
    """Return how to launch the client. Raise a Problem if that cannot be done here."""
    by_hand = f"For settings to enter yourself, run: inhouse connect {client.name}"
    launch = client.launch
    if launch is None:
        names = ", ".join(each.name for each in known().values() if each.launch)
        raise UsageProblem(f"inhouse launches only {names}.", by_hand)
    if not shutil.which(launch.program):
        raise Problem(f"{launch.program} is not on your PATH.", f"To install it, run: {launch.install}")
    for file in filter(os.path.exists, map(os.path.expandvars, launch.hides)):
        raise Problem(f"A launch would override the system's settings in {file}.", by_hand)
    return launch


def prepare(client: Client, server: Server, key: str, arguments: Sequence[str], folder: Path) -> Invocation:
    """Write the client's files into the private `folder`, and return how to start it with the user's `arguments`."""
    launch = require_launchable(client)
    values: dict[str, object] = {"key": key or "none", "folder": folder, "launched": True}
    settings = server.fill(client.settings, **values)
    shared = {name: server.fill(value, **values) for name, value in client.variables.items()}
    values |= {"settings": settings, "variables": shared}
    for name, text in launch.files.items():
        (folder / name).write_text(server.fill(text, **values), encoding="utf-8")

    command = [launch.program, *(server.fill(argument, **values) for argument in launch.arguments)]
    if launch.setting_option:
        for setting in _dotted(tomllib.loads(settings)):
            command += [launch.setting_option, setting]
    if not any(argument.partition("=")[0] in launch.mode_options for argument in arguments):
        command += launch.asking

    withheld = {name for pattern in launch.withheld for name in fnmatch.filter(os.environ, pattern)}
    variables = {name: value for name, value in os.environ.items() if name not in withheld} | shared
    variables |= {name: server.fill(value, **values) for name, value in launch.variables.items()}
    if key:
        variables["INHOUSE_API_KEY"] = key  # It may have come from settings.toml.
    return Invocation([*command, *arguments], variables)


def _dotted(table: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    """Yield each value in a TOML table as `outer.inner=value`."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}={json.dumps(value, ensure_ascii=False)}"
