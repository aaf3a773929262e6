"""Probability samples and their labels."""
