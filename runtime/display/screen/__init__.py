"""A run as a terminal shows it. `inhouse run`, `inhouse show` and the conversation all draw with this."""
