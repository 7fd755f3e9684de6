"""The schema and state of each table at a position in the stream."""
