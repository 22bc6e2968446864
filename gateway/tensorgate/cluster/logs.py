"""Logging inside Ray's processes."""

import logging
import os

from tensorgate.observe.logs import configure_logging, logs_json

RAY_LOGGING = {"log_level": "WARNING", "enable_access_log": False}

_FORMAT, _VERBOSE = "TENSORGATE_LOG_FORMAT", "TENSORGATE_LOG_VERBOSE"


def logging_environ() -> dict[str, str]:
    """Returns the variables that make the replicas log as this process does."""
    is_verbose = logging.getLogger("tensorgate").isEnabledFor(logging.DEBUG)
    return ({_FORMAT: "json"} if logs_json() else {}) | ({_VERBOSE: "1"} if is_verbose else {})


def log_to_stderr() -> None:
    """Sends a replica's log to stderr, which Ray keeps, and shows to whoever deployed it."""
    configure_logging(os.environ.get(_FORMAT) == "json", _VERBOSE in os.environ)
