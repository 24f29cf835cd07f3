"""Finding code: search by meaning, and a map of the repository. See docs/memory.md."""
