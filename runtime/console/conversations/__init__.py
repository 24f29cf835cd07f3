"""The conversations that the page shows, whether they are running or stored."""
