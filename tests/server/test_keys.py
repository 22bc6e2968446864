"""Keys are revoked whatever else is going on, and a limited key learns of no other model."""

import gzip
import struct
import time
from contextlib import ExitStack, closing

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support import MODELS
from support.gateway import peak_memory, plain, run, wait_until, write_config
from support.sockets import Connection, post
from tensorgate.formats.v2_grpc import MESSAGES

ROW = [1, 2, 3, 4]
SERVICE = "/inference.GRPCInferenceService"
ECHO = f"echo: {{path: '{MODELS}/plain.py:echo', inputs: {{x: {{dtype: float32, shape: [batch, n]}}}}}}"


def bearer(key):
    return {"authorization": f"Bearer {key}"} if key else {}


def status(gateway, key, name="echo"):
    return gateway.post(name, ROW, headers=bearer(key)).status_code


def assert_closed(gateway):
    assert status(gateway, None) == 401
    assert [gateway.http.get(path).status_code for path in ("/models", "/metrics")] == [401, 401]


def yaml(auth, more=""):
    return f"server:\n  {auth}\nmodels:\n  {ECHO}\n{more}"


@pytest.mark.parametrize("removes_auth", [False, True])
def test_taking_the_keys_away_while_a_model_loads_opens_nothing(serve, tmp_path, removes_auth):
    script = "import os, time\nwhile os.path.exists({!r}): time.sleep(0.05)\ndef predict(x): return x * {}\n"
    (tmp_path / "m.py").write_text(script.format(str(tmp_path / "hold"), 1))
    (tmp_path / "keys.txt").write_text("only-key\n")
    server = {"auth": {"keys": [{"file": tmp_path / "keys.txt"}]}}
    models = {"echo": plain("", path=tmp_path / "m.py")}
    gateway = serve({"server": server, "models": models})
    assert status(gateway, "only-key") == 200
    (tmp_path / "hold").touch()
    (tmp_path / "m.py").write_text(script.format(str(tmp_path / "hold"), 2))
    wait_until(lambda: len(gateway.children()) == 2)
    write_config(gateway.folder, {"models": models}) if removes_auth else (tmp_path / "keys.txt").write_text(
        ""
    )
    wait_until(lambda: status(gateway, "only-key") == 401)
    (tmp_path / "hold").unlink()
    gateway.wait_for_log("now serving")
    assert_closed(gateway)
    (tmp_path / "keys.txt").write_text("next-key\n")
    write_config(gateway.folder, {"server": server, "models": models})
    wait_until(lambda: status(gateway, "next-key") == 200)


@pytest.mark.parametrize("watch", ["true", "false"])
def test_a_file_of_keys_that_is_missing_or_unreadable_grants_nothing(serve, tmp_path, watch):
    file = tmp_path / "keys.txt"
    file.write_text("filed\n")
    gateway = serve(yaml(f"watch: {watch}\n  auth: {{keys: [kept, {{file: {file}}}]}}"))
    for spoil in (
        file.unlink,
        lambda: file.write_bytes(b"filed\n\xff\n"),
        lambda: file.write_text("# filed"),
    ):
        spoil()
        wait_until(lambda: status(gateway, "filed") == 401)
        assert status(gateway, "kept") == 200
        file.write_text("not a key\nfiled\n")
        wait_until(lambda: status(gateway, "filed") == 200)
    assert "not a key" not in gateway.log


def test_a_missing_file_of_keys_is_a_fault_at_start(tmp_path):
    result = run("check", write_config(tmp_path, yaml("auth: {keys: [{file: kesy.txt}]}")))
    assert (result.returncode, "kesy.txt is not a file" in result.stderr) == (1, True)


def test_a_key_that_leaves_a_refused_config_is_revoked_and_none_is_added(serve):
    both = "auth: {keys: ['${KEPT}', leaving, echo]}\n  admin_keys: [boss]"
    gateway = serve(yaml(both), env={"KEPT": "kept-key"})
    for refused in (
        yaml("auth: {keys: ['${KEPT}', added]}", "modles: 1"),
        yaml("auth: {keys: ['${KEPT}', added]}  # leaving", "  not: [yaml"),
        yaml("auth: {kesy: ['${KEPT}', added, not-leaving]}"),
    ):
        write_config(gateway.folder, refused)
        wait_until(lambda: status(gateway, "leaving") == 401)
        assert [status(gateway, key) for key in ("kept-key", "added", "boss", "echo")] == [200, 401, 401, 401]
        assert gateway.http.post("/admin/reload", headers=bearer("boss")).status_code == 401
        write_config(gateway.folder, yaml(both))
        wait_until(lambda: status(gateway, "leaving") == 200)
    write_config(gateway.folder, yaml("auth: {keys: [{key: leaving, models: other}]}", "modles: 1"))
    wait_until(lambda: status(gateway, "leaving") == 403)
    write_config(gateway.folder, yaml("auth: {keys: [{key: leaving, models: other}]}", "  not: {yaml"))
    gateway.wait_for_log("expected ',' or '}'")
    time.sleep(1)
    assert status(gateway, "leaving") == 403
    gateway.config.unlink()
    wait_until(lambda: status(gateway, "leaving") == 401)
    assert_closed(gateway)


def test_only_an_explicit_none_that_is_applied_opens_a_gateway(serve):
    gateway = serve(yaml("auth: {keys: [first]}"))
    for change, fault in (
        ("max_body: 1MB", "write `auth: none`"),
        ("auth: {keys: []}", "at least one key"),
        ("auth: none\n  host: 127.0.0.2", "only at a restart"),
    ):
        write_config(gateway.folder, yaml(change))
        gateway.wait_for_log(fault)
        wait_until(lambda: status(gateway, "first") == 401)
        assert_closed(gateway)
    write_config(gateway.folder, yaml("auth: none"))
    wait_until(lambda: status(gateway, None) == 200)
    write_config(gateway.folder, yaml("auth: {keys: [second]}"))
    wait_until(lambda: status(gateway, None) == 401)
    assert status(gateway, "second") == 200


def infer(name, values=ROW):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, len(values)]}
    raw = [np.asarray(values, "f").tobytes()]
    return MESSAGES.new(
        "ModelInferRequest", model_name=name, inputs=[tensor], raw_input_contents=raw
    ).SerializeToString()


def test_a_revoked_key_ends_what_it_has_begun(serve):
    gateway = serve(yaml("grpc_port: 0\n  auth: {keys: [first, second]}"))
    requests = [
        post(1, b"Authorization: Bearer first\r\n" + more) for more in (b"", b"Connection: close\r\n")
    ]

    def messages():
        yield infer("echo")
        wait_until(lambda: status(gateway, "first") == 401)
        yield infer("echo")

    with (
        closing(Connection(gateway.port)) as lane,
        closing(Connection(gateway.port)) as app,
        grpc.insecure_channel(gateway.grpc_address) as channel,
    ):
        lane.send(requests[0][:-3]), app.send(requests[1][:-3])
        replies = channel.stream_stream(f"{SERVICE}/ModelStreamInfer")(
            messages(), metadata=bearer("first").items()
        )
        assert not MESSAGES.parse("ModelStreamInferResponse", next(replies)).error_message
        write_config(gateway.folder, yaml("grpc_port: 0\n  auth: {keys: [second]}"))
        assert "valid key" in MESSAGES.parse("ModelStreamInferResponse", next(replies)).error_message
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            next(replies)
        lane.send(requests[0][-3:]), app.send(requests[1][-3:])
        assert (lane.value(), app.value()) == (401, 401)


@pytest.fixture(scope="module")
def scoped(serve_for_module):
    keys = ["wide", {"key": "narrow", "models": ["echo", "route", "chain", "hidden-mode"]}]
    rules = [{"header": "x-pass", "equals": "hidden-value", "to": "hidden-model"}]
    stages = {"first": {"model": "hidden-model", "inputs": {"x": "x"}}}
    return serve_for_module(
        {
            "server": {"auth": {"keys": keys}, "grpc_port": 0},
            "models": {"echo": plain("echo", ["batch", "n"]), "hidden-model": plain("echo", ["batch", "n"])},
            "routes": {"route": {"split": {"echo": 1}, "rules": rules, "shadow": "hidden-model"}},
            "pipelines": {"chain": {"inputs": "x", "stages": stages, "outputs": {"y": "first.y"}}},
        }
    )


def test_a_limited_key_learns_nothing_of_other_models(scoped):
    assert "hidden-value" in scoped.http.get("/models/route", headers=bearer("wide")).text
    assert scoped.http.get("/models/route", headers=bearer("narrow")).json()["inputs"]
    paths = """/models/N /models/N/ready /models/N/example /models/N/predict /models/N/versions/7
        /N/prediction /v1/models/N /v1/models/N:predict /v2/models/N /v2/models/N/infer /v2/models/N/config
        /v2/models/N/stats /ui/models/N/picture /admin/models/N/load /models/N/openapi.json"""
    for path in paths.split():
        for method in ("GET", "POST"):
            names = (
                "hidden-mode",
                "hidden-mod",
                "zzz",
                "echo:hidden-mod",
                "echo@1",
                "route",
                "chain",
                "hidden-model",
            )
            replies = [
                scoped.http.request(method, path.replace("N", name), headers=bearer("narrow"), content="{}")
                for name in names
            ]
            for reply in replies[:-1]:
                assert "hidden-model" not in reply.text, (path, reply.text)
                assert "hidden-value" not in reply.text
            assert replies[2].status_code == replies[-1].status_code, path
    with grpc.insecure_channel(scoped.grpc_address) as channel:
        for method in ("ModelInfer", "ModelMetadata", "ModelReady"):
            for name, code in (("hidden-mod", "PERMISSION_DENIED"), ("hidden-mode", "NOT_FOUND")):
                with pytest.raises(grpc.RpcError, match=code) as refusal:
                    channel.unary_unary(f"{SERVICE}/{method}")(infer(name), metadata=bearer("narrow").items())
                assert "hidden-model" not in refusal.value.details()
        check = health_pb2_grpc.HealthStub(channel).Check
        found = [
            check(health_pb2.HealthCheckRequest(service=name)).status for name in ("hidden-model", "zzz")
        ]
        assert found == [health_pb2.HealthCheckResponse.SERVING] * 2


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
@pytest.mark.parametrize("size", [4, 1000, 1_000_000])
def test_compressed_grpc_messages_are_read(scoped, compression, size):
    values = np.arange(size, dtype="f") % 7
    with grpc.insecure_channel(scoped.grpc_address) as channel:
        call = channel.unary_unary(f"{SERVICE}/ModelInfer")
        reply = call(infer("echo", values), metadata=bearer("wide").items(), compression=compression)
    assert MESSAGES.parse("ModelInferResponse", reply).raw_output_contents[0] == values.tobytes()


def test_without_a_key_no_grpc_message_is_read(serve):
    gateway = serve(yaml("grpc_port: 0\n  auth: {keys: [first]}"))
    methods = [
        f"{SERVICE}/{name}" for name in ("ModelInfer", "ModelStreamInfer", "ModelMetadata", "ServerLive")
    ]
    methods += [
        "/grpc.health.v1.Health/Check",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ]
    before, large = peak_memory(gateway.process.pid), bytes(200 << 20)
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        for compression in (grpc.Compression.Gzip, None):
            calls = [channel.unary_unary(method).future(large, compression=compression) for method in methods]
            assert [call.code().name for call in calls] == ["UNAUTHENTICATED"] * 3 + ["OK"] * 2 + [
                "UNAUTHENTICATED"
            ]
    assert peak_memory(gateway.process.pid) - before < 100e6


def test_compressed_grpc_messages_are_inflated_a_few_at_a_time(serve):
    gateway = serve(yaml("grpc_port: 0"))
    before = peak_memory(gateway.process.pid)
    packed = gzip.compress(bytes(200 << 20), 1)  # as a client's compression sends it, with less work here
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        calls = [channel.unary_unary(f"{SERVICE}/ModelInfer").future(packed) for _ in range(8)]
        assert {call.code().name for call in calls} == {"INVALID_ARGUMENT"}
    assert peak_memory(gateway.process.pid) - before < 1e9


def test_arriving_grpc_messages_are_bounded_together(serve):
    """Each of twelve connections brings most of a message of 200 MiB, and then stalls."""
    gateway = serve(yaml("grpc_port: 0"))
    before, port = peak_memory(gateway.process.pid), int(gateway.grpc_address.partition(":")[2])

    def frame(kind, flags, stream, data=b""):
        return struct.pack(">I", len(data))[1:] + struct.pack(">BBI", kind, flags, stream) + data

    def send_most(connection):
        """Whether the call was ended. It speaks just enough HTTP/2 to keep within the gateway's windows."""
        fields = {
            ":method": "POST",
            ":scheme": "http",
            ":path": f"{SERVICE}/ModelInfer",
            ":authority": "localhost",
        }
        fields |= {"content-type": "application/grpc", "te": "trailers"}
        head = b"".join(b"\0%c%b%c%b" % (len(k), k.encode(), len(v), v.encode()) for k, v in fields.items())
        start = frame(4, 0, 0) + frame(1, 4, 1, head) + frame(0, 0, 1, struct.pack(">BI", 0, 200 << 20))
        connection.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + start)
        windows, initial, frames = [65535 - 5] * 2, 65535, (190 << 20) // 16384
        while frames:
            if count := min(min(windows) // 16384, frames, 64) * (min(windows) > 0):
                connection.send(frame(0, 0, 1, bytes(16384)) * count)
                windows, frames = [size - count * 16384 for size in windows], frames - count
                continue
            size, kind, flags, stream = struct.unpack(">IBBI", b"\0" + connection.file.read(9))
            data = connection.file.read(size)
            if kind in (1, 3):
                return True
            if kind == 8:
                windows[stream] += int.from_bytes(data)
            elif kind == 4 and (stated := dict(struct.iter_unpack(">HI", data)).get(4)) is not None:
                windows[1], initial = windows[1] + stated - initial, stated
            if kind in (4, 6) and not flags:
                connection.send(frame(kind, 1, 0, data * (kind == 6)))
        return False

    with ExitStack() as stack:
        connections = [stack.enter_context(closing(Connection(port))) for _ in range(12)]
        assert any(list(map(send_most, connections)))
        channel = stack.enter_context(grpc.insecure_channel(gateway.grpc_address))
        assert channel.unary_unary(f"{SERVICE}/ModelInfer")(infer("echo"))
    assert peak_memory(gateway.process.pid) - before < 1.5e9
