"""The `walbridge` command. Modules here import client libraries only inside a command."""
