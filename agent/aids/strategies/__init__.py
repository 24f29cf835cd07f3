"""The ways in which one attempt can deal with a small model."""
