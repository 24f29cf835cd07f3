"""Measuring and tuning a model's speed on this host. See docs/operating.md."""
