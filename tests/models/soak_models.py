"""A small network in Paddle or OneFlow. Run directly, it saves one with the framework's own answers."""

import sys
from pathlib import Path

import numpy as np


def layers(nn):
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 3))


def in_oneflow():
    import oneflow

    return layers(oneflow.nn)


if __name__ == "__main__":
    framework, folder, rows = sys.argv[1], Path(sys.argv[2]), np.load(sys.argv[3])
    if framework == "paddle":
        import paddle

        paddle.seed(0)
        model = layers(paddle.nn)
        answers = model(paddle.to_tensor(rows))
        spec = paddle.static.InputSpec([None, 4], "float32", "x")
        paddle.jit.save(model, str(folder / "paddle" / "inference"), [spec])
    else:
        import oneflow

        oneflow.manual_seed(0)
        model = in_oneflow()
        answers = model(oneflow.tensor(rows))
        np.savez(folder / "oneflow.npz", **{key: value.numpy() for key, value in model.state_dict().items()})
    np.save(folder / f"{framework}-answers.npy", answers.numpy())
