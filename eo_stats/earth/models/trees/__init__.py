"""Tree detection: a box for each crown."""
