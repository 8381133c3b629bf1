"""Tables of statistics, and the report page."""
