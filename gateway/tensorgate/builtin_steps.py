"""Registers the built-in steps, as any plugin would."""

from collections.abc import Callable

from tensorgate.plugin import Step, hookimpl
from tensorgate.steps import arithmetic, boxes, ctc, embeddings, geometry, picture, scores, user

_STEPS: dict[str, type[Step]] = {
    "resize": geometry.Resize,
    "crop": geometry.Crop,
    "center_crop": geometry.Crop,
    "pad": geometry.Pad,
    "swap_channels": geometry.SwapChannels,
    "scale": arithmetic.Scale,
    "normalize": arithmetic.Normalize,
    "invert": arithmetic.Invert,
    "softmax": scores.Softmax,
    "sigmoid": scores.Sigmoid,
    "threshold": scores.Threshold,
    "classify": scores.Classify,
    "mean_pool": embeddings.MeanPool,
    "l2_norm": embeddings.L2Norm,
    "boxes": boxes.Boxes,
    "ctc": ctc.Ctc,
    "picture": picture.Picture,
    "function": user.Function,
}


@hookimpl
def register_steps(register: Callable[[str, type[Step]], None]) -> None:
    for name, step in _STEPS.items():
        register(name, step)
