"""Logging inside Ray's processes."""

import logging
import os

from tensorgate.observe.logs import configure_logging, logs_json

RAY_LOGGING = {"log_level": "WARNING", "enable_access_log": False}

_FORMAT, _VERBOSE = "TENSORGATE_LOG_FORMAT", "TENSORGATE_LOG_VERBOSE"


def logging_environ() -> dict[str, str]:
    """Has the replicas log as this process does."""
    is_verbose = logging.getLogger("tensorgate").isEnabledFor(logging.DEBUG)
    return ({_FORMAT: "json"} if logs_json() else {}) | ({_VERBOSE: "1"} if is_verbose else {})


def log_to_stderr() -> None:
    """Ray keeps a replica's stderr in its log folder, and shows it to whoever deployed the replica."""
    configure_logging(os.environ.get(_FORMAT) == "json", _VERBOSE in os.environ)
