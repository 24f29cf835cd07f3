"""Helpers for text: shortening it, quoting it, and its lines."""
