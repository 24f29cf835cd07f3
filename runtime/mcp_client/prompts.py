"""A server's prompts as slash commands."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from inhouse.agent.extensions.slash import Command
from inhouse.agent.tools.mcp import named, plain, text_of
from inhouse.agent.workspace.files import ToolError
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.mcp_client.plugged import Plugged

WORD = re.compile(r"""(?s)((?:[\w-]+=)?)(["'])(.*?)\2(?!\S)|(\S+)""")
"""Unlike the shell's, it leaves an apostrophe or a backslash in a sentence alone."""


def commands(server: Plugged) -> list[Command]:
    made = []
    for own, prompt in named(server.offer.prompts if server.offer else ()).items():
        listed = named(given if isinstance(given := prompt.get("arguments"), list) else ())
        wanted = {name: bool(argument.get("required")) for name, argument in listed.items()}
        name, hint = f"{server.name}:{plain(own)}", " ".join(n if must else f"[{n}]" for n, must in wanted.items())
        expand = functools.partial(_expand, server, own, wanted, f"Usage: /{name} {hint}".strip())
        made.append(Command(name, " ".join(str(prompt.get("description") or "").split())[:200], hint, expand))
    return made


def arguments(text: str, wanted: Mapping[str, bool]) -> dict[str, str]:
    """By NAME=VALUE or in order, the last taking all that is left. Raises ValueError."""
    pairs = [(found[4] or f"{found[1]}{found[3]}").partition("=") for found in WORD.finditer(text)]
    values = {name: value for name, sign, value in pairs if sign and name in wanted}
    rest = ["".join(pair) for pair in pairs if not (pair[1] and pair[0] in wanted)]
    free = [name for name in wanted if name not in values]
    if rest and not free:
        raise ValueError(f"It has no use for {rest[0]!r}.")
    if len(wanted) == len(free) == 1 and len(rest) > 1:
        rest = [text.strip()]
    values |= zip(free, [*rest[: len(free) - 1], " ".join(rest[len(free) - 1 :])][: len(rest)], strict=False)
    if missing := [name for name, must in wanted.items() if must and name not in values]:
        raise ValueError(f"It needs {' and '.join(missing)}.")
    return values


async def _expand(server: Plugged, name: str, wanted: Mapping[str, Any], usage: str, text: str) -> str:
    try:
        values = arguments(text, wanted)
        result = await server.use(lambda connection: connection.ask(lambda client: client.get_prompt(name, values)))
    except (ValueError, ToolError) as error:
        raise UsageProblem(f"The prompt {name} of {server.name} cannot be used. {error}", usage) from error
    return "\n\n".join("Assistant: " * (each.role != "user") + text_of(each.content) for each in result.messages)
