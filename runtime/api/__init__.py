"""The HTTP API of `inhouse serve`."""
