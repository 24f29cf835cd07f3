"""The places that can keep notes: files, or an MCP server."""
