"""What the edit and write tools share."""
