"""Injects faults into a running pipeline, and checks every transaction afterwards. See docs/fault-testing.md."""
