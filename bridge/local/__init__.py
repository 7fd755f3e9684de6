"""What runs on a developer's own machine: the servers, the demo, and the downloads that they need."""
