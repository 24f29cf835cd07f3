"""Looking things up in the project's installed libraries and its language's standard library."""
