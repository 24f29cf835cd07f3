"""Scoring an agent on repository tasks. See docs/eval.md."""
