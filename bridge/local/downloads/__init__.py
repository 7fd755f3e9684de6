"""Pinned jars and a Java to run them, for the local stack and for Spark."""

from bridge.local.downloads.java import find_java
from bridge.local.downloads.maven import fetch

__all__ = ["fetch", "find_java"]
