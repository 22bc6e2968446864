"""Runs a demo model in its framework alone, from x.npy to y.npy: `run_directly.py DEMO_FOLDER NAME`."""

import runpy
import sys

import numpy as np

folder, name = sys.argv[1:]
if name == "resnet-oneflow":
    import oneflow as flow
    from safetensors.numpy import load_file

    model = runpy.run_path(f"{folder}/resnet.py")["build"]().eval()
    model.load_state_dict(load_file(f"{folder}/resnet18.safetensors"))
    result = model(flow.tensor(np.load("x.npy")))
else:
    import paddle

    result = paddle.jit.load(f"{folder}/{name}/model")(paddle.to_tensor(np.load("x.npy")))
np.save("y.npy", result.numpy())
