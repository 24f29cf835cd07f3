"""The Agent Client Protocol, through which an editor holds a conversation."""
