"""The console behind keys and under a prefix, and the pictures that the gateway makes for it."""

import socket
import threading

import numpy as np
import pytest
import uvicorn
from PIL import Image
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from support.console import read_png
from support.gateway import plain, wait_until, write_config
from support.pictures import encoded
from tensorgate.server.app import create_app

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 6, 3), np.uint8)
PIXELS[0, :2] = [[0] * 3, [255] * 3]
FILE = encoded(Image.fromarray(PIXELS))
GREY = np.asarray(Image.fromarray(PIXELS).convert("L").convert("RGB"))
LAYOUTS = {
    "nchw": ({"shape": ["batch", 3, 8, 6], "image": {"color": "rgb"}, "steps": [{"scale": "1/255"}]}, PIXELS),
    "bgr": ({"shape": ["batch", 8, 6, 3], "image": {"color": "bgr"}, "dtype": "uint8"}, PIXELS),
    "swapped": (
        {"shape": [3, 8, 6], "image": {"color": "rgb"}, "steps": [{"resize": [8, 6]}, "swap_channels"]},
        PIXELS,
    ),
    "flat": (
        {
            "shape": ["batch", 48],
            "image": {"color": "gray"},
            "steps": [{"resize": [8, 6]}, {"scale": "1/255"}, "invert"],
        },
        255 - GREY,
    ),
}


def picture_model(entry):
    return plain("echo", inputs={"x": {"dtype": "float32", **entry}}, outputs=None)


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    keys = ["wide", {"key": "narrow", "models": ["bgr"]}, {"key": "slow", "rate": 0.001}]
    models = {name: picture_model(entry) for name, (entry, _) in LAYOUTS.items()}
    models |= {"echo": plain("echo"), "resting": {**models["nchw"], "load": "on_demand"}}
    return serve_for_module({"server": {"auth": {"keys": keys}, "max_body": "64KiB"}, "models": models})


def ask(gateway, name, key="wide", content=FILE, **query):
    headers = {"authorization": f"Bearer {key}"}
    return gateway.http.post(f"/ui/models/{name}/picture", content=content, params=query, headers=headers)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_tensor_of_any_layout_is_shown_upright_and_in_true_colours(gateway, name):
    entry, expected = LAYOUTS[name]
    reply = ask(gateway, name, input="x").json()
    np.testing.assert_array_equal(read_png(reply["png"]), expected)
    assert reply["shape"] == [1 if size == "batch" else size for size in entry["shape"]]


def test_pictures_are_guarded_as_predictions_are(gateway):
    for reply, code in [
        (ask(gateway, "nchw", "wrong"), "unauthorized"),
        (ask(gateway, "absent", "wrong"), "unauthorized"),
        (ask(gateway, "nchw", "narrow", input="x"), "forbidden"),
        (ask(gateway, "bgr", "narrow", input="x"), None),
        (ask(gateway, "nchw", "slow"), None),
        (ask(gateway, "nchw", "slow"), "rate_limited"),
        (ask(gateway, "nchw", content=bytes(65 << 10)), "too_large"),
        (ask(gateway, "nchw", content=b"no picture", input="x"), "bad_image"),
        (ask(gateway, "nchw", content=b""), "bad_image"),
        (ask(gateway, "absent"), "not_found"),
        (ask(gateway, "nchw", input="x", version="2"), "not_found"),
        (ask(gateway, "echo", input="x"), "not_found"),
        (ask(gateway, "resting", input="x"), "model_not_ready"),
    ]:
        assert reply.json().get("code") == code, reply.request.url


def test_only_the_consoles_own_files_are_served_and_under_a_strict_policy(gateway):
    policy = gateway.http.get("/ui/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    for path in ("/ui/%2e%2e/routes.py", "/ui/js/", "/ui/absent.js", "/ui/%00"):
        assert gateway.http.get(path).json()["code"] == "not_found", path


def test_it_asks_for_a_key_and_writes_it_nowhere(visit, gateway):
    console = visit(gateway.url, "models/echo")
    console.refusals = {401, 403}
    page = console.page
    for key, reason in [("wrong", "does not know it"), ("narrow", "only for bgr"), ("wide", None)]:
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type(f"{key}\n")
        if reason:
            expect(page.get_by_role("alert")).to_contain_text(reason)
    page.get_by_role("button", name="Run").wait_for()
    page.reload()
    console.run(x="1 2 3 4")
    assert console.rows("y") == [["0", "1", "2", "3", "4"]]
    for language in ("curl", "Python"):
        assert "TENSORGATE_KEY" in console.code(language)
        assert "wide" not in page.content() + "".join(console.requests)
    page.get_by_role("button", name="Forget the key").click()
    expect(page.get_by_label("API key")).to_be_visible()


@pytest.fixture
def mounted(tmp_path):
    inner = create_app(write_config(tmp_path, {"models": {"nchw": picture_model(LAYOUTS["nchw"][0])}}))
    outer = Starlette(routes=[Mount("/ml", inner)], lifespan=lambda app: inner.router.lifespan_context(inner))
    server = uvicorn.Server(uvicorn.Config(outer, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/ml"
        finally:
            server.should_exit = True
            thread.join()


def test_it_works_in_an_app_that_is_mounted_under_a_prefix(mounted, visit):
    console = visit(mounted, "models/nchw")
    console.upload({"name": "a.png", "mimeType": "image/png", "buffer": FILE})
    np.testing.assert_array_equal(console.pixels("As nchw saw it"), PIXELS)
    assert f"{mounted}/models/nchw/predict" in console.code("curl")
