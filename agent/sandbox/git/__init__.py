"""Git in the sandbox: commands work on a copy of .git, and only checked changes reach the real repository."""
