"""OneFlow Modules. Run directly, it saves their weights in each format, with OneFlow's own answers."""

import sys
from pathlib import Path

import numpy as np
import oneflow as flow
from oneflow import nn


def linear(outputs=2):
    return nn.Linear(4, outputs)


def cnn():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 2))


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.kinds = nn.Embedding(50, 3), nn.Embedding(2, 3, padding_idx=0)

    def forward(self, ids, kinds):
        return (self.words(ids) + self.kinds(kinds)).sum(1)


class Shifted(nn.Embedding):
    def __init__(self):
        super().__init__(50, 3)

    def forward(self, ids):
        return super().forward(ids + 10)


class CountsRows(nn.Module):
    """A trace keeps the row count that it saw."""

    def forward(self, x):
        return x * float(x.shape[0])


class CnnGraph(nn.Graph):
    def __init__(self):
        super().__init__()
        self.model = cnn()
        self.config.allow_fuse_add_to_output(True)

    def build(self, x):
        return self.model(x)


if __name__ == "__main__":
    from safetensors.numpy import save_file

    folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
    flow.manual_seed(0)
    cases = {
        "linear": (linear(), {"x": rng.integers(0, 256, (5, 4)).astype("float32")}),
        "cnn": (cnn(), {"x": rng.integers(0, 256, (5, 3, 8, 9)).astype("float32")}),
        "words": (Words(), {"ids": rng.integers(0, 50, (5, 6)), "kinds": rng.integers(0, 2, (5, 6))}),
        "shifted": (Shifted(), {"ids": rng.integers(0, 40, (5, 6))}),
    }
    for name, (module, inputs) in cases.items():
        module.eval()
        weights = {key: tensor.numpy() for key, tensor in module.state_dict().items()}
        save_file(weights, folder / f"{name}.safetensors")
        np.savez(folder / f"{name}-weights.npz", **weights)
        flow.save(module.state_dict(), str(folder / name))
        np.savez(folder / f"{name}.npz", **inputs, out=module(*map(flow.tensor, inputs.values())).numpy())
    graph = CnnGraph()
    graph.model.to(nn.Module).eval().load_state_dict(cases["cnn"][0].state_dict())
    graph(flow.tensor(cases["cnn"][1]["x"][:2]))
    flow.save(graph, str(folder / "saved-graph"))
