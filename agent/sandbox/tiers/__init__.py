"""The kinds of sandbox. Each carries out the same view and fences in its own way."""
