"""The HTTP routes that the page calls."""
