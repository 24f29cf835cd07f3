"""What the agent may do, as rules in TOML, and what it may not see."""
