"""Configuration, errors, periods, the grid, nomenclatures, files and the store."""
