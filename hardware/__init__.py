"""Probes that describe the host. As the lowest layer, it also holds the error types that all layers raise."""
