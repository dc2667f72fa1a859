"""Compiled pieces of the samplers, on plain arrays."""
