"""Pinned jars and a Java to run them, for the local stack and for Spark."""

from bridge.jars.java import find_java
from bridge.jars.maven import fetch

__all__ = ["fetch", "find_java"]
