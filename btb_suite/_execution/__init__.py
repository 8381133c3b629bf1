"""Execution of plans: sessions, single runs and worker processes."""
