"""Events and plans as lines of a terminal."""
