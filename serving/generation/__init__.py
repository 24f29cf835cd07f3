"""From messages and tools to a valid reply: the template, decoding, thinking and validation."""
