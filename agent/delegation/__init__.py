"""The tools that make calls of their own: sub-agents and scripts."""
