"""A worker that reads its own bodies joins them into one batch, whatever their numbers of rows."""

import numpy as np
import pytest

from support.gateway import npy
from support.interfaces import interface
from tensorgate.errors import Refusal, RowsMixed
from tensorgate.interface.decoding_host import DecodingHost, Ran
from tensorgate.interface.prepared import Prepared

READ = "tensorgate.formats.native:read_body"
TENSOR = ("float32", ("batch", "width"))


class Host:
    def __init__(self, model):
        self.predict = lambda inputs, wanted, is_shared: {"y": model(inputs["x"])}


def decode_and_predict(model, bodies, max_rows):
    spec = interface([("x", *TENSOR)], results=[("y", *TENSOR)]).spec
    return DecodingHost(Host(model), spec, {}).decode_and_predict(
        READ, [({"content": "file"}, body) for body in bodies], max_rows
    )


@pytest.mark.parametrize("seed", range(40))
def test_each_body_runs_in_its_own_rows_or_comes_back_whole(seed):
    rng = np.random.default_rng(seed)
    sent = [
        rng.random((rng.integers(1, 6), rng.choice([3, 3, 3, 4])), "f") for _ in range(rng.integers(1, 9))
    ]
    bodies = [npy(array)[: -1 if rng.random() < 0.15 else None] for array in sent]
    outcomes, outputs = decode_and_predict(lambda x: x * 2, bodies, max_rows := int(rng.integers(1, 30)))
    row, (outputs,) = 0, outputs or [{}]
    for array, body, outcome in zip(sent, bodies, outcomes, strict=True):
        assert isinstance(outcome, Refusal) == (body != npy(array))
        if isinstance(outcome, Ran):
            np.testing.assert_array_equal(outputs["y"][row : row + outcome.meta.rows], array * 2)
            row += outcome.meta.rows
        elif isinstance(outcome, Prepared):
            np.testing.assert_array_equal(outcome.parts[0]["x"], array)
    assert row == len(outputs.get("y", ())) <= max_rows


def test_where_the_model_returns_other_rows_no_body_is_answered():
    bodies = [npy(np.ones((1, 3), "f"))] * 3
    with pytest.raises(RowsMixed, match="another number of rows"):
        decode_and_predict(lambda x: x[:1], bodies, 8)
