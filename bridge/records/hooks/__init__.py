"""Runs an output's hook: rows become Python values, and what it returns becomes records."""
