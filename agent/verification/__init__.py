"""Deciding whether the work is done, on evidence that the model cannot edit."""
