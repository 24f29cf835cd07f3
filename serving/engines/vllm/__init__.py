"""vLLM: starting its server, on one host or several, and sending it requests."""
