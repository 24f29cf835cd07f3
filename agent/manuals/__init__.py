"""The shelf of manuals: folders of documentation that every project can search. See docs/memory.md."""
