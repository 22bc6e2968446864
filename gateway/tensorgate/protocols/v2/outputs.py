"""An output as an infer reply holds it, over REST or gRPC."""

import numpy as np

from tensorgate.errors import BadRequest
from tensorgate.tensors.dtypes import Array, dense, objects


def for_the_wire(name: str, array: Array, classes: int) -> Array:
    array = dense(name, array)
    if not classes:
        return array
    if array.dtype.kind == "O":
        raise BadRequest(f"output '{name}' holds no scores to classify")
    scores = array.astype(np.float64).reshape(len(array) if array.ndim > 1 else 1, -1)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :classes]
    form = b"%d:%d" if array.dtype.kind in "biu" else b"%f:%d"
    texts = objects(
        [form % (row[index], index) for row, top in zip(scores, best, strict=True) for index in top]
    )
    return texts.reshape(best.shape) if array.ndim > 1 else texts
