"""The path from a point to its value, its region and the record of its run."""
