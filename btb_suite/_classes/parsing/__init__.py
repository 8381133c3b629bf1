"""Parsers for class files, formulas and the paper's depth and radius strings."""
