"""Logs, metrics and probes. They only read what the core has counted."""
