"""Logins that expire: AWS IAM tokens, and patience while a secret is being replaced."""
