"""From messages and tools to a valid reply: engines, templates, dialects and grammars."""
