"""Telling the changes to what a check rests on from the work itself. Nothing here touches a file."""
