"""What every way in holds: a conversation, its sessions, and building one run."""
