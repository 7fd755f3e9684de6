"""Reads the source database by JDBC, in parallel under one snapshot, into the mirror's own types."""
