"""Counts of requests as clients saw them end. Every label comes from the config or from our own code."""

import time
from collections import Counter, defaultdict, deque
from typing import Any

import numpy as np

from tensorgate.errors import GatewayError

SECONDS_BUCKETS = (2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
FOLD_AT = 1024
_KEPT_ERRORS = 100


class Meter:
    """Counts the requests for one name and protocol. An answer costs one append, and is binned later."""

    def __init__(self, model: str, protocol: str, errors: deque[dict[str, Any]]) -> None:
        self.model = model
        self.protocol = protocol
        self.answered: list[float] = []
        """How long each answer since the last `fold` took."""
        self.statuses: Counter[int] = Counter()
        self.buckets = np.zeros(len(SECONDS_BUCKETS) + 1, np.int64)
        self.seconds = 0.0
        self._errors = errors

    def fold(self) -> None:
        if self.answered:
            times = np.fromiter(self.answered, np.float64, len(self.answered))
            self.answered.clear()
            self.statuses[200] += len(times)
            self.seconds += float(times.sum())
            self.buckets += np.bincount(np.searchsorted(SECONDS_BUCKETS, times), minlength=len(self.buckets))

    def count_failure(self, error: GatewayError, request_id: str) -> None:
        self.statuses[error.status] += 1
        self._errors.appendleft(
            {
                "time": time.time(),
                "model": self.model,
                "protocol": self.protocol,
                "status": error.status,
                "code": error.code,
                "error": error.message,
                "request_id": request_id,
            }
        )


class Meters:
    def __init__(self) -> None:
        self.all: dict[tuple[str, str], Meter] = {}
        self.errors: deque[dict[str, Any]] = deque(maxlen=_KEPT_ERRORS)
        self.encode_seconds: dict[tuple[str, str], float] = defaultdict(float)
        """The time spent writing replies, by the model and version that answered."""

    def of(self, model: str, protocol: str) -> Meter:
        if (model, protocol) not in self.all:
            self.all[model, protocol] = Meter(model, protocol, self.errors)
        return self.all[model, protocol]
