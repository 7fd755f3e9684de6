"""From a change to the records that an output makes of it, before they are serialized."""
