"""Structured Streaming for the user's own jobs: one table's changes, or whole transactions of several."""
