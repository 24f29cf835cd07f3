"""What users add to the agent in files that other agents read too: instructions, skills, hooks and sub-agents."""
