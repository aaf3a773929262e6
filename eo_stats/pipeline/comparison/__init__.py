"""Comparing models on a sample."""
