"""PyTorch networks to serve. As a script, it saves them in each form, with what PyTorch answers."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn


def cnn(width=8):
    layers = nn.Conv2d(3, width, 3), nn.BatchNorm2d(width), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(), nn.Linear(4 * width, 5))


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(50, 4), nn.Linear(4, 50)
        self.head.weight = self.table.weight

    def forward(self, ids, weights, power=2):
        mean = (self.table(ids) * weights[..., None] ** power).mean(1)
        return {"mean": mean, "logits": self.head(mean)}


class Runs:
    def __reduce__(self):
        return Path.touch, (Path(sys.argv[1]) / "ran",)


if __name__ == "__main__":
    from safetensors.torch import save_model

    folder, x, net = Path(sys.argv[1]), torch.rand(3, 3, 8, 9), cnn()
    net(x)  # so that the running statistics are not the initial ones
    if hasattr(torch.jit, "load"):
        torch.jit.trace(cnn(), x, check_trace=False).save(folder / "training.pt")
        torch.jit.trace(net.eval(), x[:2]).save(folder / "traced.pt")
        torch.jit.script(net).save(folder / "scripted.pt")
    else:
        torch.export.save(torch.export.export(cnn(), (x,)), folder / "training.pt2")
        rows, length = torch.export.Dim("rows"), torch.export.Dim("length", max=20)
        torch.export.save(
            torch.export.export(net.eval(), (x,), dynamic_shapes=({0: rows},)), folder / "cnn.pt2"
        )
        torch.export.save(torch.export.export(net, (x[:2],)), folder / "fixed.pt2")
        save_model(net, folder / "cnn.safetensors")
        torch.save({"epoch": 3, "state_dict": nn.DataParallel(net).state_dict()}, folder / "checkpoint.pth")
        torch.save({"state_dict": net.state_dict(), "extra": Runs()}, folder / "runs.pth")
        words, ids, weights = Words().eval(), torch.randint(50, (3, 6)), torch.rand(3, 6)
        save_model(words, folder / "words.safetensors")
        free = {"ids": {0: rows, 1: length}, "weights": {0: rows, 1: length}, "power": None}
        program = torch.export.export(words, (ids,), {"weights": weights, "power": 2}, dynamic_shapes=free)
        torch.export.save(program, folder / "words.pt2")
        np.savez(
            folder / "words.npz",
            ids=ids,
            weights=weights,
            logits=words(ids, weights)["logits"].detach().numpy(),
        )
    np.savez(folder / "cnn.npz", x=x, output=net(x).detach().numpy())
