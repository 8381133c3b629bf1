"""Inspection, pickling and calling of user-defined optimisers."""
