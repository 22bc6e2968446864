"""An `Interface` on made-up tensors, for testing inputs and steps without a model."""

from pathlib import Path

from tensorgate.config.schema import ModelConfig
from tensorgate.contract.request import Request, Value
from tensorgate.interface.interface import Interface, InterfaceSpec
from tensorgate.registry import Registry
from tensorgate.tensors.spec import TensorSpec

REGISTRY = Registry.discover()
STEPS = REGISTRY.steps


def interface(tensors, inputs=None, results=(("y", "float32", ("batch", 1)),), outputs=None, runs=()):
    written = {"path": "unused", "inputs": inputs or {}, "outputs": outputs or {}}
    entry = ModelConfig.model_validate(written, context={"base": Path(), "steps": STEPS})
    specs = {"inputs": tensors, "outputs": results}
    signature = {side: [vars(TensorSpec(*spec)) for spec in listed] for side, listed in specs.items()}
    sides = entry.model_dump(mode="json", exclude_unset=True, include={"inputs", "outputs"})
    draft = Interface(InterfaceSpec({**signature, "aliases": {}}, **sides), STEPS)
    return Interface(draft.try_out(runs), STEPS)


def prepared(interface, **values):
    (tensors,) = interface.prepare(Request({name: Value(data) for name, data in values.items()})).parts
    return tensors
