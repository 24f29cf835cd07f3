"""The user's repository: commits and worktrees."""
