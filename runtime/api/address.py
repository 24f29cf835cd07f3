"""Where clients find the server, and what they call its model."""

import re

from inhouse.models.catalog import Entry


def base_url(host: str, port: int, *, tls: bool) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    if ":" in host:
        host = f"[{host}]"
    scheme = "https" if tls else "http"
    return f"{scheme}://{host}:{port}"


def served_name(name: str) -> str:
    """Return the model's name in characters that need no quoting in any client's settings."""
    return re.sub(r"[^\w./-]", "-", name.removesuffix(".gguf"))


def is_called(entry: Entry, name: str) -> bool:
    """Return whether `name` means this model: as it is served or stored, with its quantisation, or with :latest."""
    own = [entry.name]
    if entry.known_quantisation:
        own.append(f"{entry.model}:{entry.known_quantisation}")
    asked = {served_name(each).lower() for each in (name, name.removesuffix(":latest"))}
    return any(served_name(each).lower() in asked for each in own)
