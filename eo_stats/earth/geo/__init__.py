"""Coordinates, grids, rasters and vectors."""
