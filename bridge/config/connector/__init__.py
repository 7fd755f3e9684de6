"""Translates a Debezium connector's settings into a configuration, for `walbridge import`. It needs no server."""
