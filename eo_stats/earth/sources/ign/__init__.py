"""The services and the deliveries of France's IGN."""
