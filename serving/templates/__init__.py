"""Rendering a model's own chat template."""
