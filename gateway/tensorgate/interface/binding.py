"""Matching a config's inputs and outputs to a model's signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tensorgate.errors import Key, LoadError, suggest
from tensorgate.interface.chain import Chain
from tensorgate.interface.image_input import ImageInput, picture_layout
from tensorgate.interface.inputs import Input, TensorInput, sent_before_steps
from tensorgate.interface.settings import InputConfig, TensorConfig
from tensorgate.interface.text_input import USUAL_NAMES, TextInput
from tensorgate.steps.base import Step
from tensorgate.tensors.spec import ANY_RANK, BATCH, Signature, TensorSpec, show_shape

Steps = Mapping[str, type[Step]]


@dataclass(frozen=True)
class Output:
    name: str
    tensor: TensorSpec
    chain: Chain

    @property
    def channel_axis(self) -> int:
        """The axis of its channels. It comes from the spec, since a picture may be 3 pixels wide."""
        shape = self.tensor.shape
        first, last = (len(shape) == 4 and shape[axis] in (1, 3, 4) for axis in (1, -1))
        return 1 if first and not last else 3 if last and not first else -1


def bind_inputs(signature: Signature, entries: Mapping[str, InputConfig], steps: Steps) -> dict[str, Input]:
    """Makes an input for every tensor of the model, whether or not the config lists it."""
    inputs: dict[str, Input] = {}
    free = {tensor.name: tensor for tensor in signature.inputs}
    if len(free) > 1:  # beside another input, a first axis with a name of its own may be an empty cache
        loose = (replace(t, empty_rows=True) if _may_be_empty(t) else t for t in signature.inputs)
        signature = replace(signature, inputs=tuple(loose))
    for name, entry in entries.items():
        key = ("inputs", name)
        inputs[name] = (_text_input if entry.text else _tensor_input)(name, signature, entry, steps)
        for tensor in inputs[name].tensors:
            if free.pop(tensor.name, None) is None:
                raise LoadError(f"another input feeds the tensor '{tensor.name}' already", key)
    for tensor in free.values():
        name = signature.aliases.get(tensor.name, tensor.name)
        if name in inputs:
            raise LoadError("the model has another input of this name; list that one too", ("inputs", name))
        inputs[name] = _tensor_input(name, signature, InputConfig(tensor=tensor.name), steps)
    return inputs


def bind_outputs(signature: Signature, entries: Mapping[str, TensorConfig], steps: Steps) -> list[Output]:
    entries = entries or {
        signature.aliases.get(tensor.name, tensor.name): TensorConfig(tensor=tensor.name)
        for tensor in signature.outputs
    }
    outputs = []
    for name, entry in entries.items():
        key = ("outputs", name)
        tensor = _narrow(_find(name, entry.tensor, signature.outputs, signature.aliases, key), entry, key)
        outputs.append(Output(name, tensor.batch_first(), Chain(entry.steps, steps, "output", key)))
        for other in (other for step in outputs[-1].chain.steps for other in step.reads):
            _find(other, other, signature.outputs, {}, key)
    return outputs


def _may_be_empty(tensor: TensorSpec) -> bool:
    return tensor.batched and not tensor.ragged and tensor.shape[0] != BATCH


def _feeds(signature: Signature, named: Mapping[str, str], key: Key) -> dict[str, TensorSpec]:
    return {
        role: _find(name, name, signature.inputs, signature.aliases, key).batch_first()
        for role, name in named.items()
    }


def _text_input(name: str, signature: Signature, entry: InputConfig, steps: Steps) -> Input:
    assert entry.text is not None
    key = ("inputs", name)
    known = {signature.aliases.get(tensor.name, tensor.name) for tensor in signature.inputs}
    usual = {role: found for role, names in USUAL_NAMES.items() for found in names if found in known}
    feeds = _feeds(signature, entry.feeds or usual, (*key, "feeds"))
    if "ids" not in feeds:
        feeds["ids"] = _find(name, entry.tensor, signature.inputs, signature.aliases, key).batch_first()
    return TextInput(name, feeds, entry.text, key)


def _tensor_input(name: str, signature: Signature, entry: InputConfig, steps: Steps) -> Input:
    key = ("inputs", name)
    feeds = _feeds(signature, entry.feeds, (*key, "feeds"))
    others = [
        tensor for tensor in signature.inputs if tensor.name not in {fed.name for fed in feeds.values()}
    ]
    tensor = _narrow(_find(name, entry.tensor, others, signature.aliases, key), entry, key)
    if entry.layout is not None:
        if len(entry.layout) != len(tensor.shape):
            raise LoadError(f"{entry.layout} does not describe {show_shape(tensor.shape)}", (*key, "layout"))
        if tensor.layout and tensor.layout.find("C") != entry.layout.find("C"):
            raise LoadError(f"the model reads this input as {tensor.layout}", (*key, "layout"))
        tensor = replace(tensor, layout=entry.layout)
    if entry.columns is not None:
        if tensor.shape[-1:] != (len({name.lower() for name in entry.columns}),):
            raise LoadError(f"name each value of {show_shape(tensor.shape)} once", (*key, "columns"))
        tensor = replace(tensor, columns=entry.columns)
    if tensor.ragged and tensor.batch_axis:
        raise LoadError("ragged rows need the batch axis first", (*key, "shape"))
    tensor = tensor.batch_first()
    if entry.default is not None:
        tensor = replace(tensor, optional=True, default=entry.default_value)
    if entry.range and tensor.dtype == "bytes":
        raise LoadError("only numbers have a range", (*key, "range"))
    bounded = replace(tensor, range=_overlap(tensor.range, entry.range))
    if color := tensor.picture or (entry.image and entry.image.color):
        bounded = replace(bounded, layout=picture_layout(tensor, color, key))
        if entry.shape and isinstance(rows := tensor.shape[0], int):  # what each picture feeds follows it
            feeds = {role: spec.with_axis(0, rows) if spec.batched else spec for role, spec in feeds.items()}
        image = ImageInput(name, bounded, feeds, Chain(entry.steps, steps, "picture", key), color, key)
        if entry.image and entry.image.reduced_decoding:
            image.reduce_decoding()
        return image
    chain = Chain(entry.steps, steps, "input", key)
    if chain:
        return TensorInput(name, tensor, chain, sent_before_steps(tensor, entry.range))
    return TensorInput(name, bounded, chain, bounded)


def _find(
    name: str, stated: str | None, tensors: Sequence[TensorSpec], aliases: Mapping[str, str], key: Key
) -> TensorSpec:
    known = {aliases[t.name]: t for t in tensors if t.name in aliases} | {t.name: t for t in tensors}
    wanted = stated or name
    if wanted in known:
        return known[wanted]
    if stated is None and len(required := [t for t in tensors if not t.optional] or tensors) == 1:
        return required[0]
    hint = suggest(wanted, known)
    if stated is None:
        raise LoadError(f"the model has no tensor '{name}'; name one with `tensor`; {hint}", key)
    raise LoadError(f"the model has no tensor '{wanted}'; {hint}", key)


def _narrow(tensor: TensorSpec, entry: TensorConfig, key: Key) -> TensorSpec:
    """Applies a config entry to a tensor. It may name or fix a free axis, and not contradict the model."""
    if entry.dtype not in (None, tensor.dtype, "json" if tensor.dtype == "bytes" else None):
        raise LoadError(f"the model's tensor is {tensor.dtype}; clients may send any dtype", (*key, "dtype"))
    tensor = replace(tensor, is_json=tensor.is_json or entry.dtype == "json")
    if entry.shape is None:
        return tensor
    if tensor.shape != ANY_RANK and (
        len(entry.shape) != len(tensor.shape)
        or any(
            isinstance(own, int) and own != dim for own, dim in zip(tensor.shape, entry.shape, strict=True)
        )
    ):
        raise LoadError(f"the model's tensor has shape {show_shape(tensor.shape)}", (*key, "shape"))
    return replace(tensor, shape=entry.shape)


def _overlap(
    left: tuple[float, float] | None, right: tuple[float, float] | None
) -> tuple[float, float] | None:
    return (max(left[0], right[0]), min(left[1], right[1])) if left and right else left or right
