"""inhouse as an MCP server."""
