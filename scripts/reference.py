"""Writes the tables of commands and settings into docs/reference.md, from their help texts and descriptions.

Usage, from the checkout: python -m scripts.reference
"""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from typer.main import get_command

from inhouse.runtime.cli.arguments import app
from inhouse.runtime.config.settings import Settings

PAGE = Path(__file__).parents[1] / "docs/reference.md"
GENERATED = re.compile(r"<!-- generated: (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def updated(page: str) -> str:
    """Return the page with a current table between each pair of markers."""
    inhouse: Any = get_command(app)
    tables = {
        "commands": _table(["Command", "What it does", "Flags"], _command_rows(inhouse, "inhouse")),
        "run": _table(["Flag", "Meaning"], _flag_rows(inhouse.commands["run"])),
        "settings": _table(["Setting", "Default", "Meaning"], _setting_rows()),
    }
    return GENERATED.sub(lambda match: f"<!-- generated: {match[1]} -->\n{tables[match[1]]}\n<!-- end -->", page)


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [_line(headings), "|---" * len(headings) + "|", *map(_line, rows)]
    return "\n".join(lines)


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _command_rows(command: Any, name: str) -> Iterator[list[str]]:
    """Yield a row for the command, unless it is only a group, and for each command below it."""
    subcommands = getattr(command, "commands", {})
    if not subcommands or command.invoke_without_command:
        arguments = [_argument(parameter) for parameter in command.params if parameter.param_type_name == "argument"]
        usage = " ".join([name, *arguments])
        flags = [f"`{flag}`" for option in _options(command) for flag in option.opts + option.secondary_opts]
        yield [f"`{usage}`", command.get_short_help_str(200), " ".join(flags)]
    for subname, subcommand in subcommands.items():
        yield from _command_rows(subcommand, f"{name} {subname}")


def _argument(argument: Any) -> str:
    name: str = argument.metavar or argument.name.upper()
    if argument.required or name.startswith("["):
        return name
    return f"[{name}]"


def _options(command: Any) -> list[Any]:
    return [parameter for parameter in command.params if parameter.param_type_name == "option"]


def _flag_rows(command: Any) -> Iterator[list[str]]:
    for option in _options(command):
        usage = ", ".join(option.opts + option.secondary_opts)
        if option.metavar:
            usage += f" {option.metavar}"
        yield [f"`{usage}`", option.help]


def _setting_rows() -> Iterator[list[str]]:
    for name, field in Settings.model_fields.items():
        if not field.description:
            raise ValueError(f"The setting {name} needs a description.")
        yield [f"`{name}`", _default(field.default), field.description]


def _default(value: object) -> str:
    """Return a default as it is written in the settings file, or nothing if it is empty."""
    if value in (None, (), SecretStr("")):
        return ""
    return f"`{json.dumps(value)}`"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
