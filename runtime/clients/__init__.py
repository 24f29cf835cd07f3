"""Other agents as clients of the server: their settings, and running them."""
