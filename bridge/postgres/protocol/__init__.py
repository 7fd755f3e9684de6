"""Bytes to events: walsender frames, pglogical, pgoutput and COPY. Nothing here keeps state."""
