"""Telling what a run changed, and taking it back."""
