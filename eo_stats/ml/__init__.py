"""Training, storing and running networks, whatever they look at."""
