"""Trains or converts one Paddle model: `export_paddle.py NAME DATA_FOLDER MODEL_FOLDER`."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn

Export = tuple[Any, str, list[int]]


def housing(data: Path) -> Export:
    """Fits least squares to the Boston housing data of Harrison and Rubinfeld, with its features as is."""
    table = np.loadtxt(data / "boston_housing.csv", delimiter=",")
    features = np.column_stack([table[:, :13], np.ones(len(table))])
    solution = np.linalg.lstsq(features, table[:, 13:], rcond=None)[0].astype("float32")
    model = nn.Linear(13, 1)
    model.set_state_dict({"weight": solution[:13], "bias": solution[13]})
    return model, "x", [13]


def digits(data: Path) -> Export:
    """Trains a small CNN on 5,000 of the MNIST digits of LeCun, Cortes and Burges."""
    table = np.loadtxt(data / "mnist_5k.csv.gz", delimiter=",", dtype="float32")
    images, labels = table[:, :784].reshape(-1, 1, 28, 28) / 255, table[:, 784].astype("int64")
    paddle.seed(0)
    rng = np.random.default_rng(0)
    model = nn.Sequential(
        *(nn.Conv2D(1, 20, 5, padding=2), nn.ReLU(), nn.MaxPool2D(2)),
        *(nn.Conv2D(20, 20, 5, padding=2), nn.ReLU(), nn.MaxPool2D(2)),
        *(nn.Flatten(), nn.Linear(980, 10)),
    )
    optimizer = paddle.optimizer.Adam(0.002, parameters=model.parameters())
    held_out, training = np.split(rng.permutation(len(table)), [500])
    for epoch in range(1, 4):
        for rows in np.array_split(rng.permutation(training), 90):
            shifted = np.roll(images[rows], rng.integers(-2, 3, 2), (2, 3))  # drawings are never centred
            nn.functional.cross_entropy(
                model(paddle.to_tensor(shifted)), paddle.to_tensor(labels[rows])
            ).backward()
            optimizer.step()
            optimizer.clear_grad()
        scores = model(paddle.to_tensor(images[held_out])).numpy()
        right = scores.argmax(1) == labels[held_out]
        print(f"  epoch {epoch} of 3: {right.mean():.1%} of the held-out digits right", flush=True)
    clearest_seven = held_out[np.where(labels[held_out] == 7, scores[:, 7], -np.inf).argmax()]
    drawing = 255 - table[clearest_seven, :784].astype("uint8")
    (data / "seven.pgm").write_bytes(b"P5 28 28 255\n" + drawing.tobytes())
    return model, "image", [1, 28, 28]


def resnet(data: Path) -> Export:
    from safetensors.numpy import load_file

    weights = {
        name.replace("running_mean", "_mean").replace("running_var", "_variance"): array
        for name, array in load_file(data / "resnet18.safetensors").items()
        if not name.endswith("num_batches_tracked")
    }
    model = paddle.vision.models.resnet18()
    missing, unused = model.set_state_dict({**weights, "fc.weight": weights["fc.weight"].T})
    if missing or unused:
        sys.exit(f"the weights do not fit ResNet-18: {missing or unused}")
    return model, "image", [3, 224, 224]


def name_output(program: Path, name: str) -> None:
    """Renames the program's output, which Paddle always calls fetch_name_0."""
    program.write_text(program.read_text().replace('"fetch_name_0"', json.dumps(name)))


if __name__ == "__main__":
    kind, data_folder, folder = sys.argv[1:]
    make = {"housing": housing, "digits": digits, "resnet-paddle": resnet}[kind]
    network, input_name, shape = make(Path(data_folder))
    network.eval()
    paddle.jit.save(
        network, f"{folder}/model", [paddle.static.InputSpec([None, *shape], "float32", input_name)]
    )
    name_output(Path(folder, "model.json"), "price" if kind == "housing" else "scores")
