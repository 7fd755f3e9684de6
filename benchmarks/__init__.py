"""Measurements, and the comparison with Debezium. Run from a checkout: none of this is installed."""
