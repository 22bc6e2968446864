"""Writes an old OneFlow checkpoint for the test LeNet, and what Paddle answers with the same weights."""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
layers = {
    "conv1": nn.Conv2D(1, 4, 5, padding=2),
    "conv2": nn.Conv2D(4, 6, 5, padding=2),
    "head-dense1": nn.Linear(294, 16),
    "head-dense2": nn.Linear(16, 10),
}
variables = {"table": np.arange(40, dtype="float32")}
for name, layer in layers.items():
    layer.bias.set_value(rng.normal(size=layer.bias.shape).astype("float32"))
    weight = layer.weight.numpy()
    variables |= {
        f"{name}-weight": weight.T if weight.ndim == 2 else weight,
        f"{name}-bias": layer.bias.numpy(),
    }
for name, array in variables.items():
    (folder / "checkpoint" / name).mkdir(parents=True)
    (folder / "checkpoint" / name / "out").write_bytes(array.tobytes())

conv1, conv2, dense1, dense2 = layers.values()
pool = [nn.ReLU(), nn.MaxPool2D(2)]
network = nn.Sequential(conv1, *pool, conv2, *pool, nn.Flatten(), dense1, nn.ReLU(), dense2)
images = rng.random((11, 1, 28, 28), "float32")
np.savez(folder / "lenet.npz", images=images, logits=network(paddle.to_tensor(images)).numpy())
