"""Telling the model what its last change has broken, from the project's linters or else from a file's syntax."""

HEADING = "New problems after this change:"
