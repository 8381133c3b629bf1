"""Function classes: regions, limits, the registry and parsing. Nothing here imports numba."""
