"""Readers for log directories: journals, and the plain formats of ioh and COCO."""

from btb_suite._storage.standard_logs.sources import LogSource, find_log_sources

__all__ = ["LogSource", "find_log_sources"]
