"""Vintages, file formats and the report."""
