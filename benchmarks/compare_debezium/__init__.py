"""Holds the debezium profile to real Debezium, and tests the move from one to the other."""
