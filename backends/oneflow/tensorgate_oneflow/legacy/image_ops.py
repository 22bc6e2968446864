"""Tensor buffers and `flow.image`.

The gateway has decoded each picture before the job sees it, and runs pictures of different sizes apart,
so a buffer's instances always have one shape and a plain tensor can hold them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import oneflow as flow

from tensorgate.runner import BadImage, LoadError, TensorSpec
from tensorgate_oneflow import tensors
from tensorgate_oneflow.legacy.blob import Blob, export
from tensorgate_oneflow.legacy.facade import script_line
from tensorgate_oneflow.legacy.jobs import Revise, feed
from tensorgate_oneflow.legacy.tensor_ops import pad, reshape

_HWC = 3


@export("tensor_to_tensor_buffer", on_blobs=True)
def to_buffer(x: Blob, instance_dims: int, name: str | None = None) -> Blob:
    return replace(x, buffer_axes=instance_dims)


@export("tensor_list_to_tensor_buffer", on_blobs=True)
def list_to_buffer(input: Blob, name: str | None = None) -> Blob:
    return replace(input, buffer_axes=input.tensor.ndim - 1)


@export("tensor_buffer_to_tensor", on_blobs=True)
def from_buffer(x: Blob, dtype: Any, instance_shape: Sequence[int], name: str | None = None) -> Blob:
    spec = feed.specs[min(x.sources)] if x.sources else None
    if spec is None or not spec.picture:
        return Blob(reshape(x.tensor, (*x.shape, *instance_shape)).to(dtype), x.sources)
    # Pictures keep their own size. The stated one is what the rest of the job is known to run at.
    if feed.learning and isinstance(spec.shape[1], str) and x.as_sent and len(instance_shape) == _HWC:
        raise Revise(replace(spec, shape=(spec.shape[0], *instance_shape[:2], spec.shape[3])))
    return Blob(x.tensor.to(dtype), x.sources)


@export("tensor_buffer_to_tensor_list", on_blobs=True)
def buffer_to_list(input: Blob, shape: Sequence[int], dtype: Any, name: str | None = None) -> Blob:
    return Blob(input.tensor.to(dtype), input.sources)


def _pixels(name: str, rows: int | str, dtype: Any, color_space: str) -> Blob:
    color = "gray" if color_space.upper() == "GRAY" else "rgb"
    spec = feed.specs.get(name)
    if spec is None or spec.picture is None:
        shape = (rows, f"{name}_1", f"{name}_2", 1 if color == "gray" else 3)
        raise Revise(TensorSpec(name, "uint8", shape, layout="NHWC", picture=color))
    if spec.picture != color:
        raise LoadError(f"{script_line()}: '{name}' is decoded both in colour and as grey", ["path"])
    pixels = feed.arrays[name][..., ::-1] if color_space.upper() == "BGR" else feed.arrays[name]
    return Blob(tensors.to_flow(pixels).to(dtype), frozenset([name]), _HWC, as_sent=True)


@export("image_decode", "image.decode", on_blobs=True)
def decode(
    images_bytes_buffer: Blob, dtype: Any = flow.uint8, color_space: str = "BGR", name: str | None = None
) -> Blob:
    if not images_bytes_buffer.as_sent:
        raise LoadError(f"{script_line()}: image_decode must be given a placeholder's own bytes", ["path"])
    (source,) = images_bytes_buffer.sources
    # One instance is one picture, so a buffer of a whole placeholder, or of HWC alone, has one row.
    declared = feed.specs[source].shape
    is_one = len(declared) == 1 or (len(declared) == _HWC and declared[-1] in (1, 3))
    return _pixels(source, 1 if is_one else declared[0], dtype, color_space)


@export("data.OFRecordImageDecoder", "data.ofrecord_image_decoder", on_blobs=True)
def decode_field(input_blob: int, blob_name: str, color_space: str = "BGR", name: str | None = None) -> Blob:
    return _pixels(blob_name, input_blob, flow.uint8, color_space)


@export("image.Resize", "image.resize", "image_resize", on_blobs=True)
def resize(
    image: Blob,
    target_size: Any = None,
    min_size: int | None = None,
    max_size: int | None = None,
    keep_aspect_ratio: bool = False,
    resize_side: str = "shorter",
    channels: int = 3,
    dtype: Any = None,
    interpolation_type: str = "auto",
    name: str | None = None,
    **older: Any,
) -> Any:
    """With any of the `older` parameters it returns the picture alone, as their release did."""
    if older.get("resize_shorter"):
        target_size, keep_aspect_ratio = older["resize_shorter"], True
    elif older.get("resize_x"):
        target_size = (older["resize_x"], older["resize_y"])
    if method := older.get("interp_type"):
        interpolation_type = {"Linear": "bilinear", "NN": "nearest_neighbor", "Cubic": "bicubic"}[method]
    channels = image.tensor.shape[-1]
    operator = flow.nn.image.Resize(
        target_size, min_size, max_size, keep_aspect_ratio, resize_side, channels, dtype, interpolation_type
    )
    pixels, scale, size = operator(flow.tensor_to_tensor_buffer(image.tensor.cpu(), instance_dims=_HWC))
    if keep_aspect_ratio:
        width, height = size.numpy()[0].tolist()
        pixels = flow.tensor_buffer_to_tensor(pixels, image.tensor.dtype, (height, width, channels))
    resized = Blob(pixels.to(tensors.device), image.sources, _HWC * keep_aspect_ratio)
    return (
        resized
        if any(older.values())
        else (resized, Blob(scale, image.sources), size is not None and Blob(size, image.sources))
    )


@export("image_target_resize", "image.target_resize", on_blobs=True)
def target_resize(
    images: Blob, target_size: int, min_size: int | None = None, max_size: int | None = None, **options: Any
) -> tuple[Blob, Blob, Blob]:
    pixels, scale, size = resize(images, target_size, min_size, max_size, True, **options)
    return pixels, size, scale


@export("image_flip", "image.flip", on_blobs=True)
def flip(image: Blob, flip_code: int, name: str | None = None) -> Blob:
    axes = [axis for bit, axis in ((1, 2), (2, 1)) if flip_code & bit]
    return Blob(flow.flip(image.tensor, axes) if axes else image.tensor, image.sources, image.buffer_axes)


def _standardize(pixels: Any, mean: Sequence[float], std: Sequence[float]) -> Any:
    mean, std = (tensors.to_flow(np.array(numbers, np.float32)) for numbers in (mean, std))
    return (pixels.float() - mean) / std


@export("image_normalize", "image.normalize", on_blobs=True)
def normalize(image: Blob, std: Sequence[float], mean: Sequence[float], name: str | None = None) -> Blob:
    return Blob(_standardize(image.tensor, mean, std), image.sources, image.buffer_axes)


@export("image_batch_align", "image.batch_align")
def batch_align(
    images: Any, shape: Sequence[int], dtype: Any, alignment: int, dynamic_out: bool = True
) -> Any:
    sizes = images.shape[1:3]
    padded = [math.ceil(size / alignment) * alignment for size in sizes] if dynamic_out else shape[:2]
    if any(size > limit for size, limit in zip(sizes, shape, strict=False)):
        raise BadImage(f"the job takes pictures of up to {shape[1]}x{shape[0]}")
    return pad(images.to(dtype), [*((0, to - size) for size, to in zip(sizes, padded, strict=True)), (0, 0)])


@export("image.CropMirrorNormalize", "image.crop_mirror_normalize")
def crop_mirror_normalize(
    input_blob: Any,
    mirror_blob: Any = None,
    color_space: str = "BGR",
    output_layout: str = "NCHW",
    crop_h: int = 0,
    crop_w: int = 0,
    crop_pos_y: float = 0.5,
    crop_pos_x: float = 0.5,
    mean: Sequence[float] = (0,),
    std: Sequence[float] = (1,),
    output_dtype: Any = flow.float32,
) -> Any:
    height, width = input_blob.shape[1:3]
    rows, columns = crop_h or height, crop_w or width
    if rows > height or columns > width:
        raise BadImage(f"the picture is {width}x{height}, too small for a crop of {columns}x{rows}")
    top, left = int((height - rows) * crop_pos_y), int((width - columns) * crop_pos_x)
    result = _standardize(input_blob[:, top : top + rows, left : left + columns], mean, std)
    if mirror_blob is not None:
        result = flow.where(mirror_blob.reshape(-1, 1, 1, 1) != 0, flow.flip(result, [2]), result)
    return (result.permute(0, 3, 1, 2) if output_layout == "NCHW" else result).to(output_dtype)
