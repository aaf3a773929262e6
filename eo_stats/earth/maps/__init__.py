"""A vintage's map as one piece: a GeoTIFF, an array, or a chart by zone."""
