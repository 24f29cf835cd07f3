"""The clients that clients.toml describes."""

import re
import tomllib
from collections.abc import Mapping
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
        remedy = f"Serve a model with --context {self.least_context} or more."
        return f"{self.name} cannot work in a context of {context:,} tokens. {remedy}"


def known() -> dict[str, Client]:
    tables = tomllib.loads(files(__package__).joinpath("clients.toml").read_text(encoding="utf-8"))
    return {name: Client(name=name, **table) for name, table in tables.items()}


def find(given: str) -> Client:
    """Return the client that the user means, as in "Claude Code", "claude" or "codex-cli"."""
    clients = known()
    wanted = re.sub(r"[ _]", "-", given.lower()).removesuffix("-cli").removesuffix("-agent")
    for name, client in clients.items():
        if wanted in (name, name.replace("-", ""), name.split("-code")[0]):
            return client
    raise UsageProblem(f"There are no settings for {given!r}.", f"Choose one of: {', '.join(clients)}")
