import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from models.plain import SLOW
from support.gateway import run
from support.pictures import encoded
from tensorgate import AsyncClient, Client, errors
from tensorgate.client import Unreachable


@pytest.fixture
def client(gateway):
    with Client(gateway.url) as client:
        yield client


@pytest.fixture(scope="module")
def price(demo):
    """The housing model in numpy, from the least-squares problem that it was fitted to."""
    table = np.loadtxt(demo / "boston_housing.csv", delimiter=",")
    *weights, bias = np.linalg.lstsq(np.column_stack([table[:, :13], np.ones(len(table))]), table[:, 13])[0]
    return lambda rows: rows @ weights + bias


@pytest.mark.parametrize(("threads", "kill"), [(3, False), (32, True)])
def test_threads_share_one_client(gateway, client, price, threads, kill):
    rows = np.random.default_rng(0).random((threads, 1000, 13))

    def work(thread):
        for index, row in enumerate(rows[thread]):
            if kill and (thread, index) == (0, 500):
                os.kill(gateway.describe("housing")["workers"][0], signal.SIGKILL)
            yield client.predict("housing", {"x": row})["price"][0, 0]

    with ThreadPoolExecutor(threads) as pool:
        np.testing.assert_allclose(list(pool.map(list, map(work, range(threads)))), price(rows), atol=1e-4)


def test_every_kind_of_picture(client, tmp_path):
    image = Image.new("RGB", (3, 2), (9, 8, 7))
    (tmp_path / "photo.png").write_bytes(encoded(image))
    pixels = np.asarray(image)
    for value in (
        image,
        tmp_path / "photo.png",
        encoded(image),
        pixels,
        pixels.tolist(),
        [image],
        image.quantize(),
    ):
        np.testing.assert_array_equal(client.predict("pixels", value)["y"], pixels[None], strict=True)
    for both in ([image, image.crop((0, 0, 1, 1))], [pixels, pixels[:1, :1]]):
        assert [row.shape for row in client.predict("pixels", both)["y"]] == [(2, 3, 3), (1, 1, 3)]


def test_text_lists_files_and_options(client, tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    assert client.predict("sentences", ["é", b"\xff\0"])["y"].tolist() == ["é".encode(), b"\xff\0"]
    assert client.predict("int64", [2**63 - 1])["y"].tolist() == [[2**63 - 1]]
    assert np.isnan(client.predict("float32", [float("nan")])["y"]).all()
    assert client.predict("int32", tmp_path / "rows.csv")["y"].tolist() == [[1, 2]]
    assert list(client.predict("subtract", {"a": [1, 2], "b": [1, 1]}, outputs=["sum"], version=1)) == ["sum"]
    assert client.predict("route", np.arange(8.0, dtype=">f8")[::2]).model == "obey"


def test_errors_are_typed(gateway, client):
    with pytest.raises(errors.BadShape, match="ragged"):
        client.predict("float32", [[1, 2], [3]])
    with pytest.raises(errors.NotFound):
        client.predict("no/such", [1])
    with Client(gateway.url, timeout=0.2) as hasty, pytest.raises(errors.TimedOut):
        hasty.predict("obey", [SLOW] * 4)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable):
            Client(f"127.0.0.1:{unused.getsockname()[1]}", retries=1).predict("obey", [1])


def test_map_keeps_its_order_in_both_clients(gateway, client):
    inputs = [[n] * (3 if n == 50 else 4) for n in range(200)]

    async def collect():
        async with AsyncClient(gateway.url) as other:
            return [result async for result in other.map("obey", inputs, return_errors=True)]

    for results in (list(client.map("obey", inputs, return_errors=True)), asyncio.run(collect())):
        assert isinstance(results.pop(50), errors.BadShape)
        assert [result["y"][0, 0] for result in results] == [2 * n for n in range(200) if n != 50]


def test_importing_the_client_pulls_in_no_server():
    script = "import sys; from tensorgate import Client; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"starlette", "uvicorn", "pydantic", "tensorgate.runtime", "PIL"} & {*modules}


def test_predict_sends_folders_and_one_bad_file_stops_nothing(gateway, demo, tmp_path):
    (tmp_path / "bad.png").write_text("no picture")
    (tmp_path / "seven.pgm").write_bytes((demo / "seven.pgm").read_bytes())
    table = run("predict", "digits", tmp_path, "--url", gateway.url)
    assert (table.returncode, "digit 7" in table.stdout, "not a picture" in table.stdout) == (1, True, True)
    lines = run(
        "predict", "digits", tmp_path, "absent.png", "--url", gateway.url, "--jsonl"
    ).stdout.splitlines()
    assert [sorted(json.loads(line)) for line in lines] == [
        ["error", "input"],
        ["input", "outputs"],
        ["error", "input"],
    ]


def test_predict_sends_literals(gateway):
    def outputs(*arguments):
        lines = run("predict", *arguments, "--jsonl", env={"TENSORGATE_URL": gateway.url}).stdout.splitlines()
        return [json.loads(line)["outputs"] for line in lines]

    assert outputs("int32", "-1,2", "[[3]]") == [{"y": [[-1, 2]]}, {"y": [[3]]}]
    assert outputs("subtract", "a=5,3", "b=[1,1]")[0]["difference"] == [[4, 2]]
    assert outputs("sentences", "a=b") == [{"y": ["a=b"]}]
