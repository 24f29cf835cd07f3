"""The key that the console asks for, and telling its owner of it."""

import secrets
import sys
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.workspace.disk import replace_file
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings


@dataclass(frozen=True)
class Key:
    value: str
    invitation: str


def key_for(settings: Settings, paths: Paths, url: str) -> Key:
    """Return the user's own key, or the one that inhouse keeps. It is never the API's, which other programs hold."""
    if value := settings.console_key.get_secret_value():
        return Key(value, f"The console is at {url}/ and asks for your console_key.")
    value = _kept(paths.console / "key")
    link = f"{url}/#key={value}"  # A browser does not send what follows the #.
    link_file = paths.console / "link"
    replace_file(link_file, f"{link}\n".encode(), 0o600)
    if sys.stderr.isatty():
        return Key(value, f"The console is at {link}")
    return Key(value, f"The console is at {url}/ and its link with the key is in {link_file}")  # This may be a log.


def _kept(file: Path) -> str:
    """Return the key in `file`, which is made once, so that a browser stays signed in when the server restarts."""
    value = file.read_text(errors="replace").strip() if file.exists() else ""
    if value:
        return value
    value = secrets.token_urlsafe(24)
    replace_file(file, f"{value}\n".encode(), 0o600)
    return value
