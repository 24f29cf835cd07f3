"""What surrounds the loop: attempts, verification, approvals, plan mode, limits and resuming."""
