"""An input that takes pictures.

Its methods import `tensorgate.pictures` when called: they run in codec workers, and the gateway's own
process does without OpenCV and Pillow.
"""

from __future__ import annotations

import base64
import copy
import io
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from operator import attrgetter
from typing import Any

import numpy as np

from tensorgate.contract.normalize import normalize
from tensorgate.contract.notes import Note
from tensorgate.contract.request import Value
from tensorgate.errors import BadInput, BadShape, BadValue, Key, LoadError, TooLarge
from tensorgate.interface.chain import Chain
from tensorgate.interface.description import InputDescription
from tensorgate.interface.inputs import Input
from tensorgate.limits import MAX_TENSOR_BYTES
from tensorgate.steps.base import Context, Frame
from tensorgate.steps.geometry import Resize, SwapChannels
from tensorgate.tensors.dtypes import Array, Tensors, objects
from tensorgate.tensors.spec import BATCH, TensorSpec, show_shape

_TRIAL_SIZES = ((480, 640), (1100, 700))


class ImageInput(Input):
    heavy = True
    sides = ("@frame",)

    def __init__(
        self,
        name: str,
        tensor: TensorSpec,
        feeds: Mapping[str, TensorSpec],
        chain: Chain,
        color: str,
        key: Key,
    ) -> None:
        self.name = name
        self.tensors = (tensor, *feeds.values())
        self.chain = chain
        self.steps = chain.steps
        self._feeds = feeds
        self._least_side = 0
        self.color = color
        self._tensor = tensor
        self._key = key
        has_rows = (tensor.layout or "N").startswith("N")
        self._fixed_rows = next(
            (s.shape[0] for s in self.tensors if has_rows and isinstance(s.shape[0], int)), 0
        )
        self._one_picture = _with_any_rows(tensor) if has_rows else tensor
        self._channels = 1 if color == "gray" else 3
        self._moves_pixels = not all(step.pointwise for step in chain.steps)
        start = next((at for at, step in enumerate(chain.steps) if step.pointwise), len(chain.steps))
        self._pointwise = slice(
            start, start + len(list(takewhile(attrgetter("pointwise"), chain.steps[start:])))
        )

    @property
    def runs_apart(self) -> bool:
        """Whether the model takes one picture at a time, however many a request has."""
        return self._fixed_rows == 1

    def reduce_decoding(self) -> None:
        first = self.steps[0] if self.steps else None
        if not isinstance(first, Resize) or not first.longest_target:
            raise LoadError(
                "reduced decoding needs a first step that resizes to a set size", (*self._key, "image")
            )
        self._least_side = first.longest_target

    def findings(self) -> list[str]:
        if not self._least_side:
            return []
        from PIL import Image

        file = io.BytesIO()
        Image.effect_mandelbrot((1280, 960), (-2, -1.2, 1, 1.2), 60).save(file, "JPEG", quality=90)
        exact = copy.copy(self)
        exact._least_side = 0
        left, right = (side.as_seen(file.getvalue())[0] for side in (self, exact))
        gap = np.abs(left.astype(np.float64) - right).mean() if left.shape == right.shape else np.inf
        return [f"reduced decoding changes a test picture's tensor by {gap:.2g} on average"]

    def prepare(self, value: Value, notes: list[Note], parameters: Mapping[str, Any] = {}) -> Tensors:
        from tensorgate.pictures.pixels import ScaledPixels, read_pictures

        rows: list[Array] = []
        frames: list[Frame] = []
        size = 0
        try:
            for picture, scale in read_pictures(value, self.color, notes, self._least_side):
                frame = Frame(len(picture) / scale, picture.shape[1] / scale, scale, scale)
                context = Context(frame=frame, parameters=parameters)
                picture = self._run_steps(picture, context)
                rows.append(self._to_tensor(picture))
                frames.append(Frame(*context.frame[:6], *picture.shape[:2]))
                if (size := size + rows[-1].nbytes) > MAX_TENSOR_BYTES:
                    raise TooLarge(
                        f"the pictures make a tensor above {MAX_TENSOR_BYTES >> 30} GiB, the limit"
                    )
        except ScaledPixels as error:
            own_name = f" or the name '{self._tensor.name}'" * (self._tensor.name != self.name)
            raise BadValue(f'{error}. To send the finished tensor, use "raw": true{own_name}') from None
        notes += map(Note, self.chain.names)
        return {self._tensor.name: self._join(rows), **self._from_frames(frames)}

    def as_seen(self, file: bytes) -> tuple[Array, Array]:
        """Returns the model's tensor for one picture, and the same values as HWC in RGB or grey."""
        from tensorgate.pictures.pixels import first_page

        one = copy.copy(self)
        one._fixed_rows = 0
        made = one.prepare(first_page(file), [])
        if len(made["@frame"]) > 1:
            raise BadShape(f"expected one picture, got {len(made['@frame'])}")
        picture = tensor = made[self._tensor.name]
        if "C" in (layout := self._tensor.layout or ""):
            picture = np.moveaxis(tensor, layout.index("C"), -1)
        if layout.find("W") < layout.find("H"):
            picture = picture.swapaxes(*((-3, -2) if "C" in layout else (-2, -1)))
        frame = Frame(*made["@frame"][0])
        picture = picture.reshape(int(frame.tensor_height), int(frame.tensor_width), -1)
        swaps = (self.color == "bgr") + sum(isinstance(step, SwapChannels) for step in self.steps)
        return tensor, picture[..., ::-1] if swaps % 2 else picture

    def complete_raw(self, tensors: Tensors) -> Tensors:
        sizes = dict(zip(self._tensor.layout or "", tensors[self._tensor.name].shape, strict=False))
        height, width = sizes.get("H", 1), sizes.get("W", 1)
        return self._from_frames([Frame(height, width, 1, 1, 0, 0, height, width)] * sizes.get("N", 1))

    def _from_frames(self, frames: list[Frame]) -> Tensors:
        table = np.array(frames, np.float64)
        made = {"@frame": table}
        for role, spec in self._feeds.items():
            original, scale = table[:, :2], table[:, 2:4]
            values = {"original_size": original, "scale": scale, "size": np.rint(original * scale)}[role]
            try:
                made[spec.name] = normalize(_with_any_rows(spec), Value(values), [])
            except BadInput as error:
                raise error.within(f"the tensor '{spec.name}', which gets each picture's {role}") from None
        return made

    def _run_steps(self, picture: Array, context: Context) -> Array:
        from tensorgate.pictures.lookup import look_up

        picture, rest = (
            self.chain.transform(picture, context, slice(self._pointwise.start)),
            self._pointwise.start,
        )
        if picture.dtype == np.uint8 and picture.shape[2:] == (self._channels,) and self._table is not None:
            picture, rest = look_up(picture, self._table), self._pointwise.stop
        return self.chain.transform(picture, context, slice(rest, None))

    @cached_property
    def _table(self) -> Array | None:
        """What the first run of pointwise steps makes of every 8-bit value, so that they take one pass."""
        ramp = np.arange(256, dtype=np.uint8).reshape(1, 256, 1).repeat(self._channels, axis=2)
        table = self.chain.transform(ramp, Context(), self._pointwise)
        return np.ascontiguousarray(table[0].T) if table.dtype == np.float32 else None

    def _to_tensor(self, picture: Array) -> Array:
        if self._tensor.layout is not None:
            return normalize(self._one_picture, Value(picture, layout="HWC"), [])
        # Binding found no image axes, so this is a grey picture for a model that takes it flat.
        return normalize(self._one_picture, Value(picture.ravel()), [])

    def _join(self, rows: list[Array]) -> Array:
        if self._fixed_rows not in (0, 1, len(rows)):
            raise BadShape(
                f"the model takes exactly {self._fixed_rows} pictures at a time, and got {len(rows)}"
            )
        if len(rows) == 1:
            return rows[0]
        if not self._one_picture.batched:
            raise BadShape(f"the model takes one picture at a time, and got {len(rows)}")
        alike = len({row.shape for row in rows}) == 1 and self._fixed_rows != 1  # otherwise each runs alone
        return np.concatenate(rows) if alike else objects([row[0] for row in rows])

    def try_out(self) -> None:
        from tensorgate.pictures.pixels import read_pictures

        list(
            read_pictures(Value(self._example_file()), self.color, [], 0)
        )  # so that no request loads a decoder
        for height, width in _TRIAL_SIZES if self._moves_pixels else [self._example_size()]:
            ramp = np.resize(np.arange(256, dtype=np.uint8), (height, width, self._channels))
            picture = self.chain.try_out(ramp, Context(frame=Frame(height, width)))
            assert isinstance(picture, np.ndarray)
            try:
                self._to_tensor(picture)
            except BadInput as error:
                raise LoadError(
                    f"the steps turn a {width}x{height} {self.color} picture into HWC "
                    f"{show_shape(picture.shape)}, which is not the model's tensor: {error}",
                    self.chain.key if self.chain else self._key,
                ) from None

        try:
            self._from_frames([Frame(height, width, 1, 1, 0, 0, height, width)])
        except BadInput as error:
            raise LoadError(str(error), (*self._key, "feeds")) from None

    def _example_size(self) -> tuple[int, int]:
        if self._moves_pixels:
            return _TRIAL_SIZES[0]
        if self._tensor.layout is None:
            side = round(np.prod([dim for dim in self._one_picture.shape if isinstance(dim, int)]) ** 0.5)
            return side, side
        dims = dict(zip(self._tensor.layout, self._tensor.shape, strict=True))
        height, width = (dim if isinstance(dim := dims.get(axis), int) else 64 for axis in "HW")
        return height, width

    def describe(self) -> InputDescription:
        return InputDescription(
            "image", [spec.as_sent() for spec in self.tensors], self.chain.names, self.color
        )

    def example(self) -> Any:
        picture = {"b64": base64.b64encode(self._example_file()).decode()}
        return [picture] * self._fixed_rows if self._fixed_rows > 1 else picture

    def _example_file(self) -> bytes:
        from PIL import Image

        file = io.BytesIO()
        Image.new("1", self._example_size()[::-1], 1).save(file, "PNG")
        return file.getvalue()


def _with_any_rows(spec: TensorSpec) -> TensorSpec:
    return replace(spec.with_axis(0, BATCH), batch_from=0) if len(spec.shape) > 1 else spec


def picture_layout(tensor: TensorSpec, color: str, key: Key) -> str | None:
    """Returns a picture tensor's layout: the known one, or the only one that its shape allows."""
    channels = 1 if color == "gray" else 3
    if tensor.layout is not None:
        return tensor.layout
    if color == "gray" and len(tensor.shape) == 2 and tensor.batched:
        return None
    layouts = [
        layout
        for layout in ("NCHW", "NHWC", "CHW", "HWC")
        if len(layout) == len(tensor.shape) and tensor.shape[layout.index("C")] == channels
    ]
    if not layouts and color == "gray" and len(tensor.shape) in (2, 3):
        return "NHW"[-len(tensor.shape) :]
    if len(layouts) != 1:
        shape = show_shape(tensor.shape)
        raise LoadError(
            f"cannot tell how a {color} picture fits {shape}; check `color`, or set `layout`", key
        )
    return layouts[0]
