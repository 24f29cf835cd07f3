"""The web console: routes that show the event stream to a page, and the page itself."""
