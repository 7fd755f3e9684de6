"""The web console: its page, and the JSON that the page shows. It only reads."""
