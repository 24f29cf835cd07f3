"""Dialects that are derived from a chat template, by rendering made-up conversations and comparing the results."""
