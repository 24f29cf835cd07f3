"""Watching a real task for anything that tries to leave this machine. See docs/air-gap.md."""
