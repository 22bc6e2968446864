import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from models.plain import RAISE
from support.gateway import plain

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
def receiver():
    """An OTLP endpoint, and the resources' spans that it has been sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            received.extend(ExportTraceServiceRequest.FromString(body).resource_spans)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_a_pipeline_is_one_trace_that_continues_the_callers(serve, receiver):
    url, received = receiver
    stages = {
        "one": {"model": "double", "inputs": {"x": "x"}},
        "two": {"model": "obey", "inputs": {"x": "one.y"}},
    }
    config = {
        "models": {"double": plain("double"), "obey": plain("obey")},
        "pipelines": {"both": {"inputs": ["x"], "stages": stages, "outputs": {"y": "two.y"}}},
    }
    environ = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_SERVICE_NAME": "shop", "no_proxy": "127.0.0.1"}
    gateway = serve(config, env=environ)
    gateway.predict("both", [1, 2, 3, 4], headers={"traceparent": f"00-{TRACE}-{PARENT}-01"})
    gateway.predict(
        "both", [1, 2, 3, 4], headers={"traceparent": f"00-{'1' * 32}-{PARENT}-00"}
    )  # not sampled
    gateway.refusal("both", [RAISE / 2] * 4, 500)
    assert gateway.stop() == 0

    assert {a.value.string_value for a in received[0].resource.attributes if a.key == "service.name"} == {
        "shop"
    }
    spans = [span for resource in received for scope in resource.scope_spans for span in scope.spans]
    ours = [span for span in spans if span.trace_id.hex() == TRACE]

    def below(parent_id):
        return sorted(
            (s for s in ours if s.parent_span_id == parent_id), key=lambda s: s.start_time_unix_nano
        )

    (root,) = below(bytes.fromhex(PARENT))
    assert (root.name, root.kind) == ("predict both", root.SPAN_KIND_SERVER)
    assert [span.name for span in below(root.span_id)] == ["parse", "steps", "one", "two", "encode"]
    for stage in below(root.span_id)[2:4]:
        assert [span.name for span in below(stage.span_id)] == ["parse", "steps", "queue", "model"]
        assert root.start_time_unix_nano < stage.start_time_unix_nano < stage.end_time_unix_nano
    assert len(ours) == 14
    assert len({span.trace_id for span in spans}) == 2
    assert {s.name for s in spans if s.status.code == s.status.STATUS_CODE_ERROR} == {"predict both", "two"}
