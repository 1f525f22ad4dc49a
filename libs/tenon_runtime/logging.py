"""Configures logging to standard error. Values are quoted, so user input cannot forge a line."""

import logging
import sys
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor

from tenon_runtime.settings import Settings

_LONGEST_VALUE = 2000


def _shorten(_: object, __: str, line: EventDict) -> EventDict:
    """Truncates long values. Some are user input, and may be as long as a whole event."""
    for key, value in line.items():
        if isinstance(value, str) and len(value) > _LONGEST_VALUE:
            line[key] = f"{value[:_LONGEST_VALUE]}..."
    return line


class _Logger(structlog.WriteLogger):
    """Drops a line that cannot be written, so that a log on a full disk stops no process."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = exception = msg


def configure_logging(settings: Settings, service: str) -> None:
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        _shorten,
        structlog.processors.TimeStamper("iso"),
    ]
    if settings.log_format == "json":
        processors += [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    else:
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            repr_native_str=True,
            exception_formatter=structlog.dev.plain_traceback,  # No locals: they hold secrets.
        )
        processors.append(renderer)
    logger = _Logger(sys.stderr)
    structlog.configure(
        processors,
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=lambda *_: logger,
    )
    structlog.contextvars.bind_contextvars(service=service)
    logging.getLogger("nats").disabled = True  # `Bus` logs its errors, from a callback.
