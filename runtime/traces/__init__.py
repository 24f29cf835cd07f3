"""A session for other tools and other people: as OpenTelemetry spans, and as a page."""
