import asyncio

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from support.gateway import plain, run, write_config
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
