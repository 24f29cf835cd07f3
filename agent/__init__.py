"""The loop, its event log, tools, sandbox and memory."""
