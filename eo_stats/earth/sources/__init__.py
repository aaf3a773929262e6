"""Where imagery and vector layers come from."""
