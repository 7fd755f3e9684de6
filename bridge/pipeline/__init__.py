"""Batching, recovery and snapshots: state machines over ports, with no I/O and no clock."""
