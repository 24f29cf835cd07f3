"""What was typed in a folder, for the arrow keys and Ctrl-R."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path

from prompt_toolkit.history import History

from inhouse.agent.workspace.disk import replace_file

FORMAT = 1
KEPT_LINES = 500
LONGEST_LINE = 20_000


class TypedHistory(History):
    """The history of typed lines.

    A line with a secret is not stored, since with a mask in it, it would do something else when it is sent again.
    """

    def __init__(self, file: Path, has_secret: Callable[[str], bool]) -> None:
        super().__init__()
        self._file = file
        self._has_secret = has_secret

    def load_history_strings(self) -> list[str]:
        """Return the stored lines, the latest first. A file that cannot be read counts as empty."""
        try:
            stored = json.loads(self._file.read_bytes())
            lines = [str(line) for line in stored["lines"]] if stored["format"] == FORMAT else []
        except (OSError, ValueError, LookupError, TypeError):
            return []
        return [line for line in lines if not self._has_secret(line)]

    def store_string(self, string: str) -> None:
        if len(string) <= LONGEST_LINE and not self._has_secret(string):
            lines = list(dict.fromkeys([string, *self.load_history_strings()]))[:KEPT_LINES]
            with contextlib.suppress(OSError):
                replace_file(self._file, json.dumps({"format": FORMAT, "lines": lines}).encode(), 0o600)
