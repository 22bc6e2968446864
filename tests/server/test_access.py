import asyncio
import itertools
import ssl

import grpc
import httpx
import numpy as np
import pytest
import trustme
from starlette.applications import Starlette
from starlette.routing import Mount

from support.gateway import plain, run, wait_until, write_config
from tensorgate import Client
from tensorgate.server.app import create_app

MODELS = {"echo": plain("echo")}
ROW = [1, 2, 3, 4]


def test_keys_guard_all_but_health_and_reach_neither_workers_nor_logs(serve):
    models = {**MODELS, "facts": plain("facts", outputs=None)}
    config = {"server": {"auth": {"keys": ["${KEY}"]}}, "models": models}
    gateway = serve(config, env={"KEY": "s3cret-key"})
    good = {"authorization": "Bearer s3cret-key"}
    for connection in ("keep-alive", "close"):
        gateway.http.headers["connection"] = connection
        assert gateway.post("echo", ROW, headers=good).status_code == 200
        for headers in ({}, {"authorization": "Bearer s3cret-kez"}, {"authorization": "s3cret-key"}):
            gateway.refusal("echo", ROW, 401, headers=headers)
    assert gateway.http.get("/models").status_code == 401
    assert gateway.http.get("/health/ready").status_code == 200
    assert "s3cret" not in gateway.predict("facts", ROW, headers=good)["environ"] + gateway.log


def test_without_keys_a_web_page_cannot_drive_the_gateway(serve):
    gateway = serve({"server": {"allowed_hosts": ["proxy.example"]}, "models": MODELS})
    for headers, status in [
        ({"origin": "https://page.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"host": "rebound.example"}, 403),
        ({"origin": gateway.url}, 200),
        ({"host": "proxy.example", "origin": "https://proxy.example"}, 200),
    ]:
        assert gateway.post("echo", ROW, headers=headers).status_code == status, headers


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_listening_beyond_loopback_needs_a_decision(tmp_path, host):
    result = run("serve", write_config(tmp_path, {"models": MODELS}), "--host", host)
    assert result.returncode == 1
    assert "--auth none" in result.stderr


def test_the_app_mounts_inside_another(tmp_path):
    inner = create_app(write_config(tmp_path, {"models": MODELS}))
    transport = httpx.ASGITransport(Starlette(routes=[Mount("/ml", inner)]))

    async def call():
        async with inner.router.lifespan_context(inner), httpx.AsyncClient(transport=transport) as client:
            return await client.post("http://localhost/ml/models/echo/predict", json={"inputs": ROW})

    assert asyncio.run(call()).json()["outputs"] == {"y": [ROW]}


def test_keys_may_come_from_a_file_be_scoped_and_be_rotated(serve, tmp_path):
    (tmp_path / "keys.txt").write_bytes(b"\xef\xbb\xbf# for the team\r\nfirst\r\n\r\n")
    keys = [{"file": tmp_path / "keys.txt"}, {"key": "narrow", "models": ["echo"]}]
    gateway = serve(
        {"server": {"auth": {"keys": keys}, "grpc_port": 0}, "models": {**MODELS, "other": plain("echo")}}
    )

    def status(key, method, path):
        return gateway.http.request(
            method, path, json={"inputs": ROW}, headers={"authorization": f"Bearer {key}"}
        ).status_code

    assert (
        status("narrow", "POST", "/models/echo/predict")
        == status("first", "POST", "/models/other/predict")
        == 200
    )
    for path in (
        "/models/other/predict",
        "/v1/models/other:predict",
        "/v2/models/other/infer",
        "/other/prediction",
    ):
        assert (status("narrow", "POST", path), status("wrong", "POST", path)) == (403, 401)
    for path in ("/models", "/models/other", "/v2/models/other/config"):
        assert status("narrow", "GET", path) == 403
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        for method, key in itertools.product(("ModelInfer", "ModelMetadata"), ("narrow", "wrong")):
            with pytest.raises(
                grpc.RpcError, match="PERMISSION_DENIED" if key == "narrow" else "UNAUTHENTICATED"
            ):
                channel.unary_unary(f"/inference.GRPCInferenceService/{method}")(
                    b"\n\5other", metadata=[("authorization", f"Bearer {key}")]
                )
    (tmp_path / "keys.txt").write_text("second")
    wait_until(lambda: status("first", "POST", "/models/other/predict") == 401)
    assert status("second", "POST", "/models/other/predict") == 200


def test_a_rate_limit_answers_429_and_the_client_waits_it_out(serve):
    gateway = serve({"server": {"auth": {"keys": [{"key": "k", "rate": 1}]}}, "models": MODELS})
    replies = [gateway.post("echo", ROW, headers={"authorization": "Bearer k"}) for _ in range(5)]
    assert replies[0].status_code == 200
    assert "1" in [reply.headers["retry-after"] for reply in replies if reply.status_code == 429]
    with Client(gateway.url, key="k") as client:
        assert client.predict("echo", ROW)["y"].tolist() == [ROW]


def test_cors_is_opt_in(serve):
    gateway = serve({"server": {"cors": ["https://app.example"]}, "models": MODELS})
    reply = gateway.post("echo", ROW, headers={"origin": "https://app.example"})
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, "https://app.example")
    gateway.refusal("echo", ROW, 403, headers={"origin": "https://other.example"})


def test_tls_for_http_and_grpc(serve, tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    tls = {"certificate": tmp_path / "cert.pem", "key": tmp_path / "key.pem"}
    gateway = serve(
        {"server": {"tls": tls, "grpc_port": 0}, "models": {"wide": plain("echo", ["batch", "n"])}}
    )
    authority.configure_trust(context := ssl.create_default_context())
    with Client(gateway.url, tls=context) as client:
        for row in (np.ones(4), np.arange(1e6), np.ones(4)):
            assert (client.predict("wide", row)["y"] == row).all()
    with grpc.secure_channel(
        gateway.grpc_address, grpc.ssl_channel_credentials(authority.cert_pem.bytes())
    ) as channel:
        assert channel.unary_unary("/inference.GRPCInferenceService/ServerLive")(b"") == b"\x08\x01"
