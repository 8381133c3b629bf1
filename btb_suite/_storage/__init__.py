"""Persistence: the results database, the run journal and standard log readers."""
