"""Where clients find the server, and what they call its model."""

import re


def base_url(host: str, port: int, *, tls: bool) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def served_name(name: str) -> str:
    """Of characters that need no quoting in any client's settings."""
    return re.sub(r"[^\w./-]", "-", name.removesuffix(".gguf"))
