"""Every failure that walbridge expects: a cause, and what the operator can do about it."""

from collections.abc import Iterator
from contextlib import contextmanager


class BridgeError(Exception):
    """Stops the command. `Unavailable` is retried, and `LoginRefused` for a while; the rest wait for a person."""

    exit_status = 1
    # The schema and name of the table, if the error concerns that table alone.
    table: tuple[str, str] | None = None

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}" if self.remedy else self.cause


class ConfigError(BridgeError):
    """The configuration or the command line is wrong."""

    exit_status = 2


class SetupError(BridgeError):
    """A server, a privilege or a table is not as the bridge needs it."""


class LoginRefused(SetupError):
    """A server refused the password or token. `section` is that server's part of the configuration."""

    def __init__(self, cause: str, remedy: str = "", section: str = "postgres") -> None:
        super().__init__(cause, remedy)
        self.section = section


class Unavailable(BridgeError):
    """A server is away, or a commit has no known outcome. A new start from the checkpoint is safe."""


class Fenced(BridgeError):
    """Another instance has taken over."""


class GapError(BridgeError):
    """The source and Kafka no longer share one history, so changes may be missing."""


class ProtocolError(BridgeError):
    """Bytes from PostgreSQL break the protocol."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(
            cause,
            remedy or "Nothing past this message was confirmed. Report it with the server's version.",
        )


class DataError(BridgeError):
    """A value or a record cannot be carried exactly."""


class SchemaRefused(BridgeError):
    """The registry refused a schema as incompatible."""


class TextValuesNeeded(BridgeError):
    """A type has no binary decoder here, so the stream must be read again as text."""


@contextmanager
def concerning(table: tuple[str, str], *kinds: type[BridgeError]) -> Iterator[None]:
    """Marks errors of these kinds as one table's, which lets `errors.table = "isolate"` set it aside."""
    try:
        yield
    except kinds as error:
        error.table = table
        raise
