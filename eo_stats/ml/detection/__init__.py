"""Boxes around objects: their files, their overlaps and their scores."""
