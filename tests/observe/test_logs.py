import json

import numpy as np
import pytest

from models.plain import RAISE
from support.gateway import plain
from tensorgate.observe.logs import without_tensors


def test_json_logs_are_one_object_a_line_tagged_by_model_and_hold_no_tensor_or_key(serve, tmp_path):
    (tmp_path / "key").write_text("s3cret-key")
    (tmp_path / "loud.py").write_text(
        f"def predict(x):\n    print(x, open('{tmp_path}/key').read())\n    return x\n"
    )
    models = {"obey": plain("obey"), "loud": plain("", path=f"{tmp_path}/loud.py:predict")}
    config = {"server": {"auth": {"keys": [{"file": tmp_path / "key"}]}}, "models": models}
    gateway = serve(config, env={"TENSORGATE_LOG_FORMAT": "json"}, wait=False)
    gateway.wait_for_log("Serving at")
    gateway.http.headers["authorization"] = "Bearer s3cret-key"
    gateway.refusal("obey", [[RAISE, 24681, 2, 3], [1, 2, 3, 24681]], 500)
    gateway.predict("loud", [24681] * 4)
    gateway.wait_for_log(r"\[key\]")
    gateway.stop()
    records = [json.loads(line) for line in gateway.log.splitlines()]
    assert all({"time", "level", "message"} <= record.keys() for record in records)
    assert any(r.get("model") == "obey" and "RuntimeError: failed in" in r["message"] for r in records)
    assert any(r.get("served") == {"obey": "ready", "loud": "ready"} for r in records)
    assert not any(secret in gateway.log for secret in ("24681.", "2.4681e", "s3cret"))


@pytest.mark.parametrize("show", [str, repr, lambda array: str(array.tolist())])
@pytest.mark.parametrize("shape", [(1,), (2,), (1, 1), (3, 1), (7,), (2, 41), (3, 4, 5), (60, 60)])
@pytest.mark.parametrize("value", [7531, -0.7531, 7.531e20])
def test_no_value_of_a_printed_array_is_left(show, shape, value):
    for line in f"failed on {show(np.full(shape, value))} just now".splitlines():
        assert "531" not in without_tensors(line)


@pytest.mark.parametrize(
    "text",
    [
        "Expected shape [1, 3, 224, 224], but received shape = [1, 3].",
        "Input(X)'s dims is [2, 13]",
        "    value = rows[0][12]",
        "took 0.5 s for 3 rows (line 12, column 4)",
    ],
)
def test_shapes_and_code_stay_readable(text):
    assert without_tensors(text) == text
