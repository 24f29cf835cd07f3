"""Checkpoints of the workspace, taking changes back, and the user's repository."""
