"""The cadastre product: detected buildings, set against the recorded ones."""
