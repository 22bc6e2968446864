"""OpenTelemetry, switched on and set up by its standard variables."""

import logging
import os
import time
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from tensorgate.extras import missing_extra
from tensorgate.observe.spans import Span

log = logging.getLogger(__name__)


def start_tracing() -> Tracing | None:
    has_endpoint = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{part}ENDPOINT") for part in ("", "TRACES_"))
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").lower() or ("otlp" if has_endpoint else "none")
    if exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if exporter == "otlp":
        protocols = (os.environ.get(f"OTEL_EXPORTER_OTLP_{part}PROTOCOL") for part in ("TRACES_", ""))
        exporter = "otlp_proto_grpc" if next(filter(None, protocols), "") == "grpc" else "otlp_proto_http"
    # A platform sets these variables for every program, so what is missing is no reason not to serve.
    if lacking := missing_extra("otel", "tracing"):
        log.warning("%s", lacking)
        return None
    for entry in entry_points(group="opentelemetry_traces_exporter", name=exporter):
        return Tracing(entry.load()())
    log.warning("OTEL_TRACES_EXPORTER names '%s', which is not installed; tracing is off", exporter)
    return None


class Tracing:
    """Exports spans. They are made once a request has ended, from times that were taken anyway."""

    def __init__(self, exporter: Any) -> None:
        from opentelemetry import propagate, trace
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        resource = Resource.create({"service.name": "tensorgate"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("tensorgate")
        self._api = trace
        self._extract = propagate.extract

    def export(self, span: Span, parent: Mapping[str, str]) -> None:
        epoch = time.time() - time.perf_counter()
        self._add(span, self._extract(parent), self._api.SpanKind.SERVER, epoch, span.end)

    def close(self) -> None:
        """Sends what is left, which may take as long as the exporter's timeout."""
        self._provider.shutdown()

    def _add(self, span: Span, context: Any, kind: Any, epoch: float, latest: float) -> None:
        made = self._tracer.start_span(span.name, context, kind, start_time=int((epoch + span.start) * 1e9))
        if not made.is_recording():
            return
        made.set_attributes({f"tensorgate.{key}": value for key, value in span.attributes.items()})
        if span.error:
            made.set_attribute("error.type", span.error)
            made.set_status(self._api.StatusCode.ERROR)
        inner = self._api.set_span_in_context(made)
        for child in span.children:
            self._add(child, inner, self._api.SpanKind.INTERNAL, epoch, latest)
        made.end(int((epoch + (span.end or latest)) * 1e9))
