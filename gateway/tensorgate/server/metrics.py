"""/metrics for Prometheus, and the latest errors. Everything is read from running totals at the scrape."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tensorgate.observe.meters import SECONDS_BUCKETS
from tensorgate.protocols.http import json_response
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.stats import ROWS_BUCKETS, ModelStats

_VERSION = ("model", "version")
# Each with its kind, its labels and its help.
_FAMILIES = {
    "requests": (
        "Counter",
        ("model", "protocol", "status"),
        "Predict requests, by the name that they asked for.",
    ),
    "request_seconds": ("Histogram", ("model", "protocol"), "From a request's last byte to its answer."),
    "model_requests": ("Counter", _VERSION, "Requests that a model ran, through routes and pipelines too."),
    "stage_seconds": ("Counter", (*_VERSION, "stage"), "Time in each stage, summed over requests."),
    "normalizations": ("Counter", (*_VERSION, "kind"), "Requests that needed this kind of normalization."),
    "batch_rows": ("Histogram", _VERSION, "Rows in each run."),
    "queue_requests": ("Gauge", _VERSION, "Requests that wait for a worker."),
    "workers": ("Gauge", _VERSION, "Running workers."),
    "worker_memory_bytes": ("Gauge", _VERSION, "The resident memory of a model's workers."),
    "worker_restarts": ("Counter", _VERSION, "Workers that died or hung, and were replaced."),
    "model_ready": ("Gauge", ("model",), "Whether a model, route or pipeline can answer."),
}

Sample = tuple[Any, ...]
"""A family's name, the labels' values, and the value."""


def metrics_routes(gateway: Gateway) -> list[Route]:
    async def metrics(request: Request) -> Response:
        from prometheus_client import CollectorRegistry, ProcessCollector
        from prometheus_client.exposition import choose_encoder

        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Collector(gateway))
        encode, media = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"content-type": media})

    async def errors(request: Request) -> Response:
        return json_response({"errors": list(gateway.observer.meters.errors)})

    return [Route("/metrics", metrics), Route("/metrics/errors", errors)]


class _Collector:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def collect(self) -> Iterable[Any]:
        from prometheus_client import core

        families = {
            name: getattr(core, f"{kind}MetricFamily")(f"tensorgate_{name}", text, labels=labels)
            for name, (kind, labels, text) in _FAMILIES.items()
        }
        for name, labels, *value in (*_of_requests(self._gateway), *_of_models(self._gateway)):
            families[name].add_metric(labels, *value)
        return families.values()


def _of_requests(gateway: Gateway) -> Iterator[Sample]:
    meters = gateway.observer.meters
    for labels, meter in meters.all.items():
        meter.fold()
        for status, count in meter.statuses.items():
            yield "requests", (*labels, str(status)), count
        if meter.statuses[200]:
            yield "request_seconds", labels, _buckets(SECONDS_BUCKETS, meter.buckets.tolist()), meter.seconds
    for labels, seconds in meters.encode_seconds.items():
        yield "stage_seconds", (*labels, "encode"), seconds


def _of_models(gateway: Gateway) -> Iterator[Sample]:
    catalog = gateway.catalog
    for name, endpoint in catalog.endpoints.items():
        yield "model_ready", (name,), endpoint.ready
    for name, model in catalog.all_models.items():
        for number, version in model.versions.items():
            if running := version.status().running:
                labels, stats = (name, number), running.statistics
                yield from _of_decoding(labels, stats)
                yield "stage_seconds", (*labels, "queue"), stats.queue_seconds
                yield "stage_seconds", (*labels, "model"), stats.model_seconds
                yield "batch_rows", labels, _buckets(ROWS_BUCKETS, stats.batches), stats.rows
                yield "queue_requests", labels, running.queued
                yield "workers", labels, len(running.workers)
                yield "worker_memory_bytes", labels, version.measure_memory()
                yield "worker_restarts", labels, running.restarts
    for name, pipeline in catalog.pipelines.items():
        yield from _of_decoding((name, "1"), pipeline.stats)


def _of_decoding(labels: tuple[str, str], stats: ModelStats) -> Iterator[Sample]:
    yield "model_requests", labels, stats.requests
    yield "stage_seconds", (*labels, "parse"), stats.parse_seconds
    yield "stage_seconds", (*labels, "steps"), stats.steps_seconds
    for kind, count in stats.normalized.items():
        yield "normalizations", (*labels, kind), count


def _buckets(bounds: Sequence[float], counts: Sequence[int]) -> list[tuple[str, int]]:
    return list(zip([*(str(float(bound)) for bound in bounds), "+Inf"], accumulate(counts), strict=True))
