"""Charts of the public table, for press releases."""
