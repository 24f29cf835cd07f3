"""vLLM: starting its server, on one host or several, and talking to it."""
