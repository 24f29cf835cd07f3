"""Settings, paths, trust, and the rules and sandbox that they give."""
