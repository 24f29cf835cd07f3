"""The MCP servers that the user lists: reading the lists, installing, and starting them in the sandbox."""
