"""Where clients find the server, and what they call its model."""

import re


def base_url(host: str, port: int, *, tls: bool) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    if ":" in host:
        host = f"[{host}]"
    scheme = "https" if tls else "http"
    return f"{scheme}://{host}:{port}"


def served_name(name: str) -> str:
    """Return the model's name in characters that need no quoting in any client's settings."""
    return re.sub(r"[^\w./-]", "-", name.removesuffix(".gguf"))
