"""A version's workers start from the files that were checked, and any change to them is noticed."""

import os
import py_compile
import shutil
import signal
import zipfile

import numpy as np
import onnx
import pytest

from support.gateway import plain, wait_until, write_config
from support.onnx_models import save_onnx

ROW = [1, 2, 3, 4]


def after_a_refused_change_and_a_death(gateway, change, inputs=ROW):
    before = gateway.predict("m", inputs)
    change()
    wait_until(lambda: gateway.describe("m").get("reload_error"))
    (worker,) = gateway.describe("m")["workers"]
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: worker not in gateway.describe("m")["workers"])
    assert gateway.predict("m", inputs) == before
    assert "tensorgate-snapshot" not in gateway.describe("m")["reload_error"]


@pytest.mark.parametrize("text", ["def predict(x): return x - x.mean(0)", "def pre", None])
def test_a_refused_script_never_serves(serve, tmp_path, text):
    (script := tmp_path / "m.py").write_text("def predict(x): return x * 2")
    gateway = serve({"models": {"m": plain("", path=script, batch=True)}})
    after_a_refused_change_and_a_death(gateway, lambda: script.write_text(text) if text else script.unlink())


def test_a_scripts_neighbours_and_data_are_kept_too_and_what_it_writes_is_not_lost(serve, tmp_path):
    (tmp_path / "factor.json").write_text("2")
    (tmp_path / "calls.txt").write_text("")
    (tmp_path / "late.py").write_text("OFFSET = 1")
    (tmp_path / "m.py").write_text(
        "import json, os, pathlib\n"
        "here = pathlib.Path(__file__).parent\n"
        "factor, calls = json.loads((here / 'factor.json').read_text()), (here / 'calls.txt').read_text()\n"
        "def predict(x):\n"
        "    import late\n"
        "    with open(here / 'calls.txt', 'a') as file: file.write('.')\n"
        "    (here / f'{os.getpid()}.out').touch()\n"
        "    return x * factor + late.OFFSET\n"
    )
    gateway = serve({"models": {"m": plain("", path=tmp_path / "m.py")}})

    def spoil():
        (tmp_path / "factor.json").write_text("{")
        (tmp_path / "late.py").write_text("OFFSET = 100")

    after_a_refused_change_and_a_death(gateway, spoil)
    (tmp_path / "factor.json").write_text("3")
    gateway.wait_for_log("now serving")
    assert gateway.predict("m", ROW) == {"y": [[103, 106, 109, 112]]}
    assert gateway.stop() == 0
    assert ((tmp_path / "calls.txt").read_text(), len(list(tmp_path.glob("*.out")))) == ("...", 3)
    assert gateway.log.count("now serving") == 1


@pytest.mark.parametrize("path", ["m", "m/inference.json"])
def test_half_written_paddle_weights_and_labels_keep_no_worker_from_starting(
    serve, paddle_zoo, tmp_path, path
):
    params = shutil.copytree(paddle_zoo / "pir/cnn", tmp_path / "m") / "inference.pdiparams"
    recorded = dict(np.load(paddle_zoo / "pir/cnn.npz"))
    (tmp_path / "labels.txt").write_text("\n".join(f"class{n}" for n in range(recorded["out0"].shape[1])))
    outputs = {"y": {"steps": [{"classify": str(tmp_path / "labels.txt")}]}}
    gateway = serve({"models": {"m": {"path": tmp_path / path, "outputs": outputs}}})

    def spoil():
        os.truncate(params, 100)
        (tmp_path / "labels.txt").write_text("only one")

    after_a_refused_change_and_a_death(gateway, spoil, recorded["x"])


def test_onnx_weights_in_a_file_of_their_own_are_kept_and_watched(serve, tmp_path):
    file = save_onnx(tmp_path / "m.onnx", "y = MatMul(x, w)", w=np.ones((6, 200), "f"))
    onnx.save(onnx.load(file), file, save_as_external_data=True, location="weights.bin")
    gateway = serve({"models": {"m": {"path": file}}})
    after_a_refused_change_and_a_death(gateway, lambda: os.truncate(tmp_path / "weights.bin", 9), [1] * 6)


def overwrite_keeping_size_and_time(file, content):
    before = file.stat()
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size


def test_a_change_that_keeps_size_and_time_is_served(serve, tmp_path):
    def archive(factor):
        with zipfile.ZipFile(tmp_path / "next.zip", "w") as file:
            file.writestr(zipfile.ZipInfo("model.py"), f"def predict(x): return x * {factor}")
        return (tmp_path / "next.zip").read_bytes()

    def contents(n):
        script = f"import helper\ndef predict(x): return x * {n} + helper.N"
        step = f"def step(row): return row * {n}"
        return {
            "m.zip": archive(n),
            "m.py": script.encode(),
            "helper.py": b"N = %d" % n,
            "step.py": step.encode(),
        }

    def answers(gateway):
        return [gateway.predict(name, ROW)["y"][0][0] for name in models]

    for name, content in contents(2).items():
        (tmp_path / name).write_bytes(content)
    stepped = {"x": {"dtype": "float32", "shape": ["batch", 4], "steps": [f"{tmp_path}/step.py:step"]}}
    models = {name: plain("", path=tmp_path / f"m.{name}") for name in ("zip", "py")}
    models["step"] = plain("echo", inputs=stepped)
    config, environ = write_config(tmp_path, {"models": models}), {"PYTHONDONTWRITEBYTECODE": ""}
    gateway = serve(config, env=environ)
    assert answers(gateway) == [2, 4, 2]
    for name, content in contents(3).items():
        overwrite_keeping_size_and_time(tmp_path / name, content)
    wait_until(lambda: answers(gateway) == [3, 6, 3])
    gateway.stop()
    for name, content in contents(4).items():
        if name.endswith(".py"):
            py_compile.compile(tmp_path / name, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
        overwrite_keeping_size_and_time(tmp_path / name, content)
    assert answers(serve(config, env=environ)) == [4, 8, 4]


def test_a_snapshot_goes_with_its_version_or_with_the_next_gateway(serve, tmp_path):
    environ, config = {"TENSORGATE_CACHE": str(tmp_path)}, {"models": {"m": plain("double")}}
    serve(config, env=environ).stop(signal.SIGKILL)
    (leftover,) = tmp_path.glob("snapshots/*")
    gateway = serve(config, env=environ)
    (kept,) = tmp_path.glob("snapshots/*")
    assert (kept != leftover, kept.stat().st_mode & 0o777) == (True, 0o700)
    gateway.stop()
    assert not list(tmp_path.glob("snapshots/*"))


def test_logs_and_a_clones_history_in_a_models_folder_are_neither_copied_nor_watched(serve, tmp_path):
    (tmp_path / "m" / ".git").mkdir(parents=True)
    save_onnx(tmp_path / "m" / "model.onnx", "y = Relu(x)")
    for name in (".git/pack", "run.log"):
        (tmp_path / "m" / name).write_text("1")
    config = {"server": {"admin_keys": ["admin"]}, "models": {"m": {"path": tmp_path / "m"}}}
    gateway = serve(config, env={"TENSORGATE_CACHE": str(tmp_path / "cache")})
    copies = [
        file for file in tmp_path.glob("cache/snapshots/**/*") if file.is_file() and not file.is_symlink()
    ]
    assert [file.name for file in copies] == ["model.onnx"]
    (tmp_path / "m" / "run.log").write_text("2")
    assert gateway.http.post("/admin/reload", headers={"authorization": "Bearer admin"}).json()["reloaded"]
    assert "now serving" not in gateway.log
