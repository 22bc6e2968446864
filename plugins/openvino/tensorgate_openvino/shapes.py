"""Whether inputs' sizes fit each other. OpenVINO's fused kernels do not check, and read past their ends."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tensorgate.runner import ANY_RANK, BadInput, TensorSpec

Shapes = tuple[tuple[int, ...], ...]

_MOST_INPUTS_TO_TRY = 8


class ShapeCheck:
    def __init__(self, model: Any, specs: Sequence[TensorSpec]) -> None:
        self._model = model
        self._fits = lru_cache(maxsize=1024)(self._infers)
        self.specs = list(specs)
        """The inputs, with one name for the free axes that must agree."""
        if 1 < len(specs) <= _MOST_INPUTS_TO_TRY and all(spec.shape != ANY_RANK for spec in specs):
            self._name_shared_axes()

    def check(self, shapes: Shapes) -> None:
        """Refuses shapes that the graph cannot take. Inference is slow, so agreeing axes are trusted."""
        sizes: dict[str, int] = {}
        pairs = (
            pair
            for s, shape in zip(self.specs, shapes, strict=True)
            for pair in zip(s.shape, shape, strict=False)
        )
        agree = all(isinstance(dim, int) or sizes.setdefault(dim, size) == size for dim, size in pairs)
        if not (agree or self._fits(shapes)):
            found = ", ".join(
                f"'{s.name}' {list(shape)}" for s, shape in zip(self.specs, shapes, strict=True)
            )
            raise BadInput(f"the inputs' sizes do not fit each other: {found}")

    def _name_shared_axes(self) -> None:
        even = [[dim if isinstance(dim, int) else 32 for dim in spec.shape] for spec in self.specs]
        for axis in range(1, max(map(len, even))):
            free = [
                at for at, s in enumerate(self.specs) if any(isinstance(d, str) for d in s.shape[axis:][:1])
            ]
            if len(free) < 2 or not self._fits(tuple(map(tuple, even))):
                continue
            tied = []
            for at in free:
                even[at][axis] = 64
                tied += [] if self._fits(tuple(map(tuple, even))) else [at]
                even[at][axis] = 32
            for at in tied[1:]:
                self.specs[at] = self.specs[at].with_axis(axis, self.specs[tied[0]].shape[axis])

    def _infers(self, shapes: Shapes) -> bool:
        try:
            self._model.clone().reshape(dict(enumerate(map(list, shapes))))
        except RuntimeError:
            return False
        return True
