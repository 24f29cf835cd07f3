"""What the search and glob tools share."""
