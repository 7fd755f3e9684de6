"""Sends every log record to stderr, as text for people or as JSON lines."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from bridge.config.model import Monitor

# These log each request at INFO, and headers at DEBUG.
_CHATTY = ("httpx", "httpcore", "py4j", "urllib3", "filelock")
_JSON_SCALARS = (str, int, float, bool, type(None))


def configure_logging(settings: Monitor) -> None:
    """Fields given as `extra={...}` to the standard library's loggers become fields of the line."""
    common: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
    ]
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[structlog.stdlib.ExtraAdder(), *common],
        processors=[
            *([structlog.stdlib.add_logger_name] if settings.log_format == "json" else []),
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            _as_plain_values,
            *_renderers(settings),
        ],
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper(), force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.WARNING)
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *common,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _renderers(settings: Monitor) -> list[Processor]:
    if settings.log_format == "json":
        return [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    # The default traceback prints local variables, which hold passwords and rows.
    return [
        structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback, sort_keys=False
        )
    ]


def _as_plain_values(_logger: WrappedLogger, _method: str, fields: EventDict) -> EventDict:
    return {name: value if name == "exc_info" else _plain(value) for name, value in fields.items()}


def _plain(value: object) -> object:
    # Exact types, so that a table's name, which is a tuple too, is written as people write it.
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, _JSON_SCALARS) else str(value)
