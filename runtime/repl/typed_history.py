"""What was typed in a folder, for the arrow keys and Ctrl-R."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from prompt_toolkit.history import History

from inhouse.runtime.session import typed_lines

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
        return [line for line in typed_lines.read(self._file) if not self._has_secret(line)]

    def store_string(self, string: str) -> None:
        if len(string) <= LONGEST_LINE and not self._has_secret(string):
            lines = list(dict.fromkeys([string, *self.load_history_strings()]))[:KEPT_LINES]
            with contextlib.suppress(OSError):
                typed_lines.write(self._file, lines)
