"""A server's prompts as slash commands."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from inhouse.agent.extensions.slash import Command
from inhouse.agent.tools.mcp import named, plain, text_of
from inhouse.agent.workspace.files import ToolError
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.mcp_client.client import ServerClient

WORD = re.compile(r"""(?s)((?:[\w-]+=)?)(["'])(.*?)\2(?!\S)|(\S+)""")
"""This matches one argument. Unlike a shell, it leaves an apostrophe or a backslash in a sentence alone."""


def commands(server: ServerClient) -> list[Command]:
    made = []
    for own, prompt in named(server.offer.prompts if server.offer else ()).items():
        given = prompt.get("arguments")
        listed = named(given if isinstance(given, list) else ())
        wanted = {name: bool(argument.get("required")) for name, argument in listed.items()}
        name = f"{server.name}:{plain(own)}"
        hint = " ".join(argument if is_required else f"[{argument}]" for argument, is_required in wanted.items())
        expand = functools.partial(_expand, server, own, wanted, f"Usage: /{name} {hint}".strip())
        made.append(Command(name, " ".join(str(prompt.get("description") or "").split())[:200], hint, expand))
    return made


def arguments(text: str, wanted: Mapping[str, bool]) -> dict[str, str]:
    """Parse arguments given as NAME=VALUE or in order, the last taking all that is left.

    Raise ValueError if they do not fit.
    """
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


async def _expand(server: ServerClient, name: str, wanted: Mapping[str, Any], usage: str, text: str) -> str:
    try:
        values = arguments(text, wanted)
        result = await server.use(lambda connection: connection.ask(lambda client: client.get_prompt(name, values)))
    except (ValueError, ToolError) as error:
        raise UsageProblem(f"The prompt {name} of {server.name} cannot be used. {error}", usage) from error
    texts = []
    for message in result.messages:
        speaker = "" if message.role == "user" else "Assistant: "
        texts.append(speaker + text_of(message.content))
    return "\n\n".join(texts)
