"""The onnx package's own backend tests, served with no config and judged by their expected outputs."""

import warnings
from functools import cache

import numpy as np
import onnx
import onnxruntime

from tensorgate.config.document import ConfigError, Document
from tensorgate.errors import GatewayError
from tensorgate.formats.json_values import dumps, jsonable
from tensorgate.protocols.rest.dialect import body_reader
from tensorgate.runtime.embedded import Embedded


@cache
def all_cases():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        return collect_testcases(None)


def _plain(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return (
        list(map(_plain, value)) if isinstance(value, list) else None if value is None else np.asarray(value)
    )


def data_of(case):
    inputs, outputs = (list(map(_plain, side)) for side in case.data_sets[0])
    return dict(zip((port.name for port in case.model.graph.input), inputs, strict=True)), outputs


def agrees(case, found, expected):
    if expected is None or (isinstance(expected, list) and not expected):
        return found is None or not len(found)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(
            map(agrees, [case] * len(found), found, expected, strict=True)
        )
    if (found := np.asarray(found)).shape != expected.shape:
        return False
    if expected.dtype.kind in "OSU":
        texts = (
            [x.decode() if isinstance(x, bytes) else str(x) for x in side.flat] for side in (found, expected)
        )
        return next(texts) == next(texts)
    is_close = (
        np.allclose(found, expected, case.rtol, case.atol, equal_nan=True)
        if found.dtype == expected.dtype
        else False
    )
    return (
        is_close
        if expected.dtype.kind == "f"
        else found.dtype == expected.dtype and np.array_equal(found, expected)
    )


def onnx_runtime_passes(case):
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 4, 1
    inputs, expected = data_of(case)
    try:
        found = onnxruntime.InferenceSession(case.model.SerializeToString(), settings).run(None, inputs)
        return all(map(agrees, [case] * len(found), found, expected, strict=True))
    except Exception:
        return False


def verdicts(folder, cases):
    """Serves cases whose files are in `folder`, and judges each."""
    models = {case.name: f"{case.name}.onnx" for case in cases}
    try:
        with Embedded(Document("", folder, {"models": models})) as served:
            return {case.name: _verdict(served, case) for case in cases}
    except ConfigError as error:
        if len(cases) == 1:
            return {cases[0].name: f"not loaded: {error}"}
        return {name: found for case in cases for name, found in verdicts(folder, [case]).items()}


def _verdict(served, case):
    """Sends the case as JSON, and returns "right", "wrong", or the refusal."""
    inputs, expected = data_of(case)

    def written(value):
        if isinstance(value, list):
            return list(map(written, value))
        data = jsonable(value.astype(object) if value.dtype.kind == "U" else value)
        return data if value.size else {"data": [], "shape": value.shape}

    sent = {key: written(value) for key, value in inputs.items() if value is not None}
    body = dumps({"inputs": {key: v if isinstance(v, dict) else {"data": v} for key, v in sent.items()}})
    try:
        found = served.predict(case.name, body, body_reader("application/json", ()))
    except GatewayError as error:
        return f"refused: {error}"
    return (
        "right"
        if all(map(agrees, [case] * len(expected), found.values(), expected, strict=True))
        else "wrong"
    )
