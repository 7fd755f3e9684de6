"""Keeps the secrets that are handed to Spark out of messages: a server's error may repeat what it was sent."""

import re
from collections.abc import Mapping

from pydantic import SecretStr

from bridge.config.fields import is_secret_name

# Shorter ones would turn up in ordinary words, and the blanks would give them away.
_SHORTEST = 4
_IN_URL = re.compile(r"(?<=://)[^/@\s]*@|(?<=[?&;])\w*(?:password|token|secret|signature|sig)=[^&;\s]*", re.I)
_handed_over: set[str] = set()


def secret_names(settings: Mapping[str, str | SecretStr]) -> set[str]:
    return {name for name, value in settings.items() if isinstance(value, SecretStr) or is_secret_name(name)}


def revealed(settings: Mapping[str, str | SecretStr]) -> dict[str, str]:
    """The settings as plain text. `redacted` hides their secrets from then on."""
    plain = {name: x.get_secret_value() if isinstance(x, SecretStr) else x for name, x in settings.items()}
    for name in secret_names(settings):
        # An OAuth credential is `id:secret`, and a header is `Bearer token`.
        forms = {plain[name], plain[name].partition(":")[2], plain[name].partition(" ")[2]}
        _handed_over.update(form for form in forms if len(form) >= _SHORTEST)
    return plain


def redacted(text: str) -> str:
    for secret in sorted(_handed_over, key=len, reverse=True):
        text = text.replace(secret, "***")
    return _IN_URL.sub("***", text)
