"""The studies of the two papers: the reproduction, tuning, and fitness-distance analysis."""
