"""Putting memory and the code index together from the settings."""
