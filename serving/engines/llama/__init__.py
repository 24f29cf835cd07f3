"""llama.cpp: building it, starting its server and talking to it."""
