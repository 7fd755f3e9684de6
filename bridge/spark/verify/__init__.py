"""Compares the mirror with the source at one position, while both move on."""
