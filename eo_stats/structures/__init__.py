"""Orchards and buildings as shapes on the ground. Coordinates are in metres, and nothing here touches storage."""
