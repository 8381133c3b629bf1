"""Instances of function classes: construction, evaluation, topology and serialisation."""
