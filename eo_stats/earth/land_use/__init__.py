"""The land-use product: areas by class, and their change."""
