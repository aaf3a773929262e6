"""Samples of points and plots that come as files."""
