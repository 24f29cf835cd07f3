"""Bare `inhouse`: turn after turn at a terminal."""
