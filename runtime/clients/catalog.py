"""The clients that clients.toml describes."""

import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from importlib.resources import files

from pydantic import BaseModel

from inhouse.hardware.errors import UsageProblem


class Launch(BaseModel, frozen=True, extra="forbid"):
    """How to run a client so that it uses the server, whatever the user's own settings for it say."""

    program: str
    install: str
    arguments: tuple[str, ...] = ()
    variables: Mapping[str, str] = {}
    files: Mapping[str, str] = {}
    """The files to write into a private folder, by name."""
    setting_option: str = ""
    """The option that takes one of the client's TOML settings. It is given for each of them."""
    withheld: tuple[str, ...] = ()
    """Patterns for the user's variables that hold a vendor's key or address. The client does not get them."""
    asking: tuple[str, ...] = ()
    """The arguments that make the client ask the user for permission, where it would have the model judge."""
    mode_options: tuple[str, ...] = ()
    """The options by which the user chooses another mode than that."""
    hides: tuple[str, ...] = ()
    """An administrator's settings, which the client would no longer read."""


class Client(BaseModel, frozen=True, extra="forbid"):
    name: str
    where: str
    settings: str = ""
    variables: Mapping[str, str] = {}
    least_context: int = 0
    launch: Launch | None = None

    def shortfall(self, context: int) -> str:
        """Return a warning if the context is too small for this client, or else nothing."""
        if context >= self.least_context:
            return ""
        return (
            f"{self.name} needs about {self.least_context:,} tokens of context, and gets {context:,}. "
            "Raise the server's --context, or choose a --model that holds more."
        )


def known() -> dict[str, Client]:
    tables = tomllib.loads(files(__package__).joinpath("clients.toml").read_text(encoding="utf-8"))
    return {name: Client(name=name, **table) for name, table in tables.items()}


def find(given: str, *, to_launch: bool = False) -> Client:
    """Return the client that the user means, as in "Claude Code", "claude" or "codex-cli"."""
    clients = known()
    wanted = re.sub(r"[ _]", "-", given.lower()).removesuffix("-cli").removesuffix("-agent")
    for name, client in clients.items():
        if wanted in (name, name.replace("-", ""), name.split("-code")[0]):
            return client
    names = [name for name, client in clients.items() if client.launch or not to_launch]
    close = get_close_matches(wanted, names, 1)
    remedy = f"Did you mean {close[0]}?" if close else f"Choose one of: {', '.join(names)}"
    raise UsageProblem(f"inhouse knows no client named {given!r}.", remedy)
