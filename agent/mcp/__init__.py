"""A client of the Model Context Protocol. Only connection, pipes and remote import the slow `mcp` package."""
