"""Making cases from the commits of a repository that fixed a test."""
