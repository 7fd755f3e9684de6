"""Compares any connector file, run by Debezium, with its import, run by walbridge."""
