"""Statistical disclosure control of figures that are made of holdings or parcels."""
