"""llama.cpp: building it, starting its server and sending it requests."""
