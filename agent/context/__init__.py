"""What the model is shown: the prompts, its view of the events, and compaction."""
