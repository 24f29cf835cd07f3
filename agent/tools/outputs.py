"""Long results, kept whole beside the log, so that the model can read the part that it was not shown."""

import re
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.workspace.files import ToolError

NAME = re.compile(r"output:(\d{1,9})")
KEPT_CHARACTERS = 2**20
"""How much of each result is kept. Beyond that, the middle is lost."""


@dataclass(frozen=True)
class Outputs:
    folder: Path

    def keep(self, text: str) -> str:
        """Store a result, and return the name by which it can be read."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        name = f"output:{sum(1 for _ in self.folder.iterdir()) + 1}"
        self._file(name).write_text(text, encoding="utf-8")
        return name

    def read(self, name: str) -> str:
        if not self._file(name).exists():
            raise ToolError(f"There is no {name}.")
        return self._file(name).read_text(encoding="utf-8")

    def _file(self, name: str) -> Path:
        return self.folder / f"{name.replace(':', '-')}.txt"
