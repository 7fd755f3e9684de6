"""Wires the core to the adapters: connecting, preparing, retrying and stopping."""
