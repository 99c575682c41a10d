"""The service's log, on standard error: as text, or as one JSON object a line."""

import json
import logging
import logging.config
import os
import re
from datetime import UTC, datetime
from typing import Any

import dask

_ABOUT = ("job", "user")
# What follows a colon is a password unless it is a port: its '@' may have been cut off.
_USER = re.compile(r"""://[^\s'"/@:\[]*+(?:@|:(?!\d+\b(?![@+]))[^\s'"@]+@?)""")
_QUERY = re.compile(r"""(://[^\s'"?]{0,2000}+\?)[^\s'"=]{0,200}+=[^\s'"]*""")


def redact(text: str) -> str:
    """Without the user, password and query of any URL."""
    return _QUERY.sub(r"\1***", _USER.sub("://***@", text))


def configure_logs(log_format: str) -> None:
    """For this process, and the workers that it starts."""
    config: dict[str, Any] = {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"xpool": {"()": f"{__name__}.Formatter", "as_json": log_format == "json"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "xpool"}},
        "root": {"level": "WARNING", "handlers": ["stderr"]},
        "loggers": {
            name: {"level": level, "handlers": [], "propagate": True}
            for name, level in {"xpool": "INFO", "distributed": "ERROR", "bokeh": "ERROR"}.items()
        },
    }
    # A worker reads it as it imports Dask, which refuses to have both settings.
    if not dask.config.get("distributed.logging-file-config", None):
        os.environ["DASK_DISTRIBUTED__LOGGING"] = repr(config)
    logging.config.dictConfig(config)
    logging.captureWarnings(True)


class Formatter(logging.Formatter):
    """A log entry as text or JSON, without the credentials in any URL."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": redact(record.getMessage().rstrip()),
        }
        entry |= {key: getattr(record, key) for key in _ABOUT if hasattr(record, key)}
        if record.exc_info and record.exc_info[0]:
            entry["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(entry) if self._as_json else _as_text(entry)


def _as_text(entry: dict[str, str]) -> str:
    about = "".join(f" {key}={entry[key]}" for key in _ABOUT if key in entry)
    text = "\n".join(entry[key] for key in ("message", "exception") if key in entry)
    # Indented, so that a newline in a file's name cannot pass for the start of an entry.
    text = "\n  ".join(text.splitlines())
    return f"{entry['time']} {entry['level']} {entry['logger']}{about} {text}"
