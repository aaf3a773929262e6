"""The orchards product: areas of orchards, and their numbers of trees."""
