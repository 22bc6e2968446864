"""Registers the built-in steps, as any plugin would."""

from collections.abc import Callable

from tensorgate.plugin import Step, hookimpl
from tensorgate.steps import arithmetic, geometry, scores


@hookimpl
def register_steps(register: Callable[[str, type[Step]], None]) -> None:
    register("resize", geometry.Resize)
    register("center_crop", geometry.CenterCrop)
    register("scale", arithmetic.Scale)
    register("normalize", arithmetic.Normalize)
    register("invert", arithmetic.Invert)
    register("softmax", scores.Softmax)
    register("classify", scores.Classify)
