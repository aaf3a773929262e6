"""Earth Observation: its sources, imagery and models, and the products made of them."""
