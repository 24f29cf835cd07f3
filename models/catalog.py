"""Models by name, and which of them suits a host."""

import difflib
import functools
import re
import tomllib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Literal

from pydantic import BaseModel, ConfigDict

from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.host import Host
from inhouse.models.profile import AGENT_CONTEXT, Sampling

EMBEDDER = "all-minilm-l6-v2"
ENGINE_BUFFERS = 2**30
LEFT_FOR_THE_SYSTEM = 2 * 2**30


class Entry(BaseModel):
    """The fields are explained in catalog.toml."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    repository: str
    kind: Literal["chat", "embedder"] = "chat"
    revision: str = "main"
    files: Mapping[str, str] = {}
    quantisation: str = "Q4_K_M"
    size: int = 0
    kv_per_token: int = 0
    context: int = AGENT_CONTEXT
    on_cpu: bool = False
    sampling: Sampling | None = None

    @property
    def memory(self) -> int:
        return self.size + self.kv_per_token * self.context + ENGINE_BUFFERS


@functools.cache
def catalog() -> Mapping[str, Entry]:
    tables = tomllib.loads(files(__package__).joinpath("catalog.toml").read_text())
    return {name: Entry(name=name, **table) for name, table in tables.items()}


def chat_models() -> list[Entry]:
    """Best first."""
    return [entry for entry in catalog().values() if entry.kind == "chat"]


def lookup(name: str) -> Entry:
    """The entry for a catalog name or a hub repository."""
    for entry in catalog().values():
        if name.lower() in (entry.name, entry.repository.lower()):
            return entry
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        return Entry(name=name, repository=name)
    near = [known for known in catalog() if known.startswith(f"{name.lower()}-")]
    near = near or difflib.get_close_matches(name.lower(), catalog(), n=1)
    raise UsageProblem(
        f"There is no model named {name!r}." + (f" Did you mean {near[0]}?" if near else ""),
        f"Name a GGUF file, a hub repository, or one of: {', '.join(entry.name for entry in chat_models())}",
    )


def best_for(host: Host, candidates: Iterable[Entry]) -> Entry | None:
    """The first candidate that fits wholly on the host's cards, or in its RAM if it is quick on a CPU."""
    on_cards = sum(gpu.memory_free for gpu in host.gpus)
    in_ram = host.ram - LEFT_FOR_THE_SYSTEM
    return next((e for e in candidates if e.memory <= on_cards or (e.on_cpu and e.memory <= in_ram)), None)
