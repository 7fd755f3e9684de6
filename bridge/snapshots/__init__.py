"""Reads tables beside the stream: under an exported snapshot, or in chunks between watermarks."""
