"""What the agent knows from one run to the next. See docs/memory.md."""
