"""GBNF, and JSON Schema as GBNF."""
