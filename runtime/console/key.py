"""The key that the console asks for, and telling its owner of it."""

import contextlib
import secrets
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from inhouse.runtime.settings import Settings
from inhouse.serving.process import private_folder


@dataclass(frozen=True)
class Key:
    value: str
    invitation: str


@contextlib.contextmanager
def key_for(settings: Settings, url: str) -> Iterator[Key]:
    """One that is made lasts as long as the server. It follows the link's #, which a browser does not send."""
    for name, given in (("console_key", settings.console_key), ("api_key", settings.api_key)):
        if value := given.get_secret_value():
            yield Key(value, f"The console is at {url}/ and asks for your {name}.")
            return
    value = secrets.token_urlsafe(24)
    link = f"{url}/#key={value}"
    if sys.stderr.isatty():
        yield Key(value, f"The console is at {link}")
        return
    with private_folder() as folder:  # The output may be a log. No sandbox sees this folder.
        (folder / "console-link").write_text(f"{link}\n")
        yield Key(value, f"The console is at {url}/ and its link with the key is in {folder / 'console-link'}")
