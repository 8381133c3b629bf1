"""Integration with cocopp."""
