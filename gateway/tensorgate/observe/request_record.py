"""A request from its arrival to its reply, on any protocol: its id, its count, its timing and its trace."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import perf_counter

from tensorgate.errors import GatewayError
from tensorgate.observe.meters import FOLD_AT, Meter, Meters
from tensorgate.observe.spans import Span

log = logging.getLogger(__name__)

REQUEST_ID = "x-request-id"
TIMING = "tensorgate-timing"
ONE_OFF_HEADERS = (REQUEST_ID, "traceparent")
_TRACE_HEADERS = ("traceparent", "tracestate")
_PLAIN_ID = re.compile(r"[\w.:/+=@-]{1,128}", re.ASCII)
_NOT_IN_A_TOKEN = re.compile(r"[^\w.-]", re.ASCII)
_MAX_TIMINGS = 64

Export = Callable[[Span, Mapping[str, str]], None]
"""Takes a request's finished span, and the headers that name its parent."""


def new_id() -> str:
    return os.urandom(8).hex()


@dataclass(frozen=True, slots=True)
class RecordingOptions:
    """How requests with certain headers are observed."""

    meters: Meters
    meter: Meter
    request_id: str | None = None
    wants_timing: bool = False
    export: Export | None = None
    parent: Mapping[str, str] = field(default_factory=dict)
    has_spans: bool = False
    is_plain: bool = True
    """A reply needs only a new id, so a transport may write it from a template."""


class Observer:
    """Holds a gateway's request counts, and where its traces go."""

    def __init__(self, is_served: Callable[[str], bool]) -> None:
        self.meters = Meters()
        self.export: Export | None = None
        self._is_served = is_served

    def options_for(self, name: str, protocol: str, headers: Mapping[str, str]) -> RecordingOptions:
        """Reads the headers. An unserved name counts as the empty one, so that no client makes up labels."""
        meter = self.meters.of(name if self._is_served(name) else "", protocol)
        request_id = sent if _PLAIN_ID.fullmatch(sent := headers.get(REQUEST_ID, "")) else None
        wants_timing = headers.get(TIMING, "0").lower() not in ("0", "false")
        parent = {key: headers[key] for key in _TRACE_HEADERS if key in headers}
        has_spans = wants_timing or self.export is not None
        is_plain = not (has_spans or request_id)
        return RecordingOptions(
            self.meters, meter, request_id, wants_timing, self.export, parent, has_spans, is_plain
        )


class RequestRecord:
    """Times and counts one request at a time. A connection uses its one record again for each."""

    __slots__ = ("recording", "started", "trace")

    def __init__(self) -> None:
        self.started = 0.0
        """When the request arrived, or 0 between requests."""
        self.trace: Span | None = None

    def begin(self, recording: RecordingOptions) -> None:
        self.recording = recording
        self.started = perf_counter()
        self.trace = (
            Span(f"predict {recording.meter.model}".rstrip(), self.started) if recording.has_spans else None
        )

    def count_answer(self) -> None:
        answered = self.recording.meter.answered
        answered.append(perf_counter() - self.started)
        self.started = 0.0
        if len(answered) > FOLD_AT:
            self.recording.meter.fold()

    def count_encoding(self, model: str, version: str, since: float) -> None:
        now = perf_counter()
        self.recording.meters.encode_seconds[model, version] += now - since
        if self.trace is not None:
            self.trace.children.append(Span("encode", since, now))

    def end(self, error: GatewayError | None = None) -> dict[str, str]:
        """Counts the request, once, and gives the headers for its reply."""
        if not self.started:
            return {}
        recording, trace = self.recording, self.trace
        headers = {REQUEST_ID: recording.request_id or new_id()}
        if error is None:
            self.count_answer()
        else:
            self.started = 0.0
            recording.meter.count_failure(error, headers[REQUEST_ID])
            if error.status == 500:  # the others are the client's to cause, by the thousand
                log.warning("[%s] request %s: %s", recording.meter.model, headers[REQUEST_ID], error.message)
        if trace is not None:
            trace.finish(error.code if error else None)
            trace.attributes |= {"protocol": recording.meter.protocol, "request_id": headers[REQUEST_ID]}
            if recording.wants_timing:
                headers["server-timing"] = _server_timing(trace)
            if recording.export is not None:
                recording.export(trace, recording.parent)
        return headers


def _server_timing(trace: Span) -> str:
    entries = [*list(trace.durations())[:_MAX_TIMINGS], ("total", trace.end - trace.start)]
    return ", ".join(
        f"{_NOT_IN_A_TOKEN.sub('_', name)};dur={seconds * 1000:.3f}" for name, seconds in entries
    )
