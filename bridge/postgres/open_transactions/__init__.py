"""Receives large transactions while they are still open, and passes each on at its commit as an ordinary one."""
