"""Planning a launch: what fits on a host, where each layer goes, and why."""
