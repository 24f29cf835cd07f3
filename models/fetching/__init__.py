"""Downloading and converting models, and running the slow steps of an installation."""
