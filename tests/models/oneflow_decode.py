"""OneFlow's own decoder and resize: `oneflow_decode.py PICTURE RESULT.npz`."""

import sys

import numpy as np
import oneflow as flow

file = flow.tensor_to_tensor_buffer(flow.tensor(np.fromfile(sys.argv[1], np.int8)[None]), instance_dims=1)
bgr, rgb = (flow.nn.image.decode(color_space=space)(file) for space in ("BGR", "RGB"))
small = flow.nn.image.Resize(40, keep_aspect_ratio=True, interpolation_type="bilinear")(rgb)[0]
crop = flow.nn.CropMirrorNormalize("RGB", crop_h=32, crop_w=32, mean=[1.0, 2.0, 3.0], std=[2.0] * 3)(small)
np.savez(
    sys.argv[2], bgr=flow.tensor_buffer_to_tensor(bgr, flow.uint8, (300, 451, 3)).numpy(), crop=crop.numpy()
)
