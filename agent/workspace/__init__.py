"""The folder that the agent works in: its files, their checkpoints, undo and git."""
