"""Scoring an agent on repository tasks. See docs/operating.md."""
