"""Fitness-distance analysis, after Tanabe (2015)."""
