"""One vintage for several territories, such as a region."""
