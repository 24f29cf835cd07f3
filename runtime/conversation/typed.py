"""What was typed in a folder, for the arrow keys and Ctrl-R."""

import contextlib
import json
from pathlib import Path

from prompt_toolkit.history import History

from inhouse.agent.disk import replace_file

FORMAT = 1
KEPT_LINES, LONGEST_LINE = 500, 20_000


class Typed(History):
    def __init__(self, file: Path) -> None:
        super().__init__()
        self._file = file

    def load_history_strings(self) -> list[str]:
        """The latest first. To lose them is no reason to stop."""
        try:
            stored = json.loads(self._file.read_bytes())
            return [str(line) for line in stored["lines"]] if stored["format"] == FORMAT else []
        except (OSError, ValueError, LookupError, TypeError):
            return []

    def store_string(self, string: str) -> None:
        if len(string) <= LONGEST_LINE:
            lines = list(dict.fromkeys([string, *self.load_history_strings()]))[:KEPT_LINES]
            with contextlib.suppress(OSError):
                replace_file(self._file, json.dumps({"format": FORMAT, "lines": lines}).encode(), 0o600)
