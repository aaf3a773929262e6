"""A simulated territory whose truth is known."""
