"""The process that keeps engines, the embedder and indexes warm between commands. See docs/models.md."""
