"""Proving a host with a stored model, for inhouse doctor --test. See docs/start.md#test-your-machine."""
