"""Figures of experiment results."""
