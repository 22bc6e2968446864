"""A pipeline's contract, which follows from its stages', and the mismatches that refuse it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tensorgate.config.schema import PipelineConfig
from tensorgate.contract.shapes import fit
from tensorgate.errors import BadShape, Key, LoadError, suggest
from tensorgate.interface.description import Contract, InputDescription
from tensorgate.interface.interface import InterfaceSpec
from tensorgate.interface.parameters import narrowest
from tensorgate.tensors.spec import ANY_RANK, BATCH, TensorSpec, show_shape


def pipeline_spec(config: PipelineConfig, stages: Mapping[str, Contract]) -> InterfaceSpec:
    """Derives a pipeline's interface from its stages' contracts, or raises `LoadError`."""
    takers: dict[str, list[InputDescription]] = {name: [] for name in config.inputs}
    examples: dict[str, Any] = {}
    parameters: dict[str, TensorSpec] = {}
    for stage, entry in config.stages.items():
        contract = stages[stage]
        for name, spec in contract.parameters.items():
            if name not in entry.inputs:
                parameters[name] = narrowest(parameters.get(name, spec), spec)
        for name, source in entry.inputs.items():
            key: Key = ("stages", stage, "inputs", name)
            if name not in contract.inputs:
                raise LoadError(f"{entry.model} has no such input; {suggest(name, contract.inputs)}", key)
            if source in takers:
                takers[source].append(contract.inputs[name])
                examples.setdefault(source, contract.example and contract.example["inputs"].get(name))
            else:
                _check(source, _output(source, stages, key), contract.inputs[name], key)
        for name, taken in contract.inputs.items():
            if name not in entry.inputs and not taken.optional:
                raise LoadError(
                    f"nothing feeds the input '{name}' of {entry.model}", ("stages", stage, "inputs")
                )
    inputs = [vars(_input(name, uses)) for name, uses in takers.items()]
    specs = [
        replace(_output(source, stages, ("outputs", name)), name=name, optional=name in config.on_request)
        for name, source in config.outputs.items()
    ]
    indices = _indices(config, stages) if all(spec["shape"][:1] == (BATCH,) for spec in inputs) else {}
    for index, described in indices.items():
        axis = f"{described[0]}_0"
        specs = [
            spec.with_axis(0, axis) if spec.name in described and spec.shape[0] == BATCH else spec
            for spec in specs
        ]
        axis = str(next(spec.shape[0] for spec in specs if spec.name == described[0]))
        specs.append(TensorSpec(index, "int64", (axis,), optional=True))
    outputs = list(map(vars, specs))
    example = None if None in examples.values() else {"inputs": {name: examples[name] for name in takers}}
    return InterfaceSpec(
        {"inputs": inputs, "outputs": outputs, "aliases": {}},
        replies=outputs,
        example=example,
        parameters=list(map(vars, parameters.values())),
        indices=indices,
    )


def _indices(config: PipelineConfig, stages: Mapping[str, Contract]) -> dict[str, list[str]]:
    """Names an index for each set of outputs that lists findings, such as lines, in place of rows."""

    def origin(source: str) -> tuple[str, str] | None:
        """Returns the stage and the axis at which a value stopped having a row for each input."""
        if source in config.inputs:
            return None
        stage, _, name = source.partition(".")
        spec = stages[stage].outputs[name]
        if not spec.batched:
            return None
        for taken, earlier in config.stages[stage].inputs.items():
            entry = stages[stage].inputs[taken]
            if spec.shape[0] in (entry.tensor.shape[:1] if entry.kind == "tensor" else [BATCH]):
                return origin(earlier)
        return stage, str(spec.shape[0])

    sets: dict[tuple[str, str], list[str]] = {}
    for name in sorted(config.outputs, key=config.on_request.__contains__):
        if found := origin(config.outputs[name]):
            sets.setdefault(found, []).append(name)
    is_free = "input_index" not in config.outputs
    return {
        "input_index" if is_free and not at else f"{names[0]}_input_index": names
        for at, names in enumerate(sets.values())
    }


def _passed_on(name: str, spec: TensorSpec) -> TensorSpec:
    """Returns what matters of a tensor between stages. Each stage checks its own ranges."""
    return TensorSpec(name, spec.dtype, spec.shape, spec.layout, ragged=spec.ragged, is_json=spec.is_json)


def _output(source: str, stages: Mapping[str, Contract], key: Key) -> TensorSpec:
    stage, _, name = source.partition(".")
    outputs = stages[stage].outputs
    if name not in outputs:
        raise LoadError(f"the stage {stage} has no output '{name}'; {suggest(name, outputs)}", key)
    return _passed_on(source, outputs[name])


def _input(name: str, takers: list[InputDescription]) -> TensorSpec:
    """Returns a pipeline input's tensor. Pictures are decoded once, however many stages take them."""
    kinds = {taker.kind for taker in takers}
    if "image" in kinds:
        spec = TensorSpec(name, "uint8", (BATCH, f"{name}_1", f"{name}_2", 3), "NHWC", picture="rgb")
    elif "text" in kinds:
        spec = TensorSpec(name, "bytes", (BATCH, 2) if takers[0].pairs else (BATCH,))
    else:
        dtypes = {taker.tensor.dtype for taker in takers}
        widest = "int64" if all("int" in dtype for dtype in dtypes) else "float64"
        spec = replace(_passed_on(name, takers[0].tensor), dtype=dtypes.pop() if len(dtypes) == 1 else widest)
        if len(orders := {taker.tensor.columns for taker in takers} - {None}) > 1:
            raise LoadError(f"the stages that take '{name}' have different columns", ("inputs",))
        takes_missing = all(taker.tensor.takes_missing for taker in takers)
        spec = replace(spec, columns=next(iter(orders), None), takes_missing=takes_missing)
    for taker in takers:
        _check(name, spec, taker, ("inputs",))
    return spec


def _check(source: str, given: TensorSpec, taker: InputDescription, key: Key) -> None:
    if taker.kind == "image":
        fits, wanted = given.dtype == "bytes" or len(given.shape) in (3, 4), "pictures"
    elif taker.kind == "text":
        fits, wanted = given.dtype == "bytes", "text"
    else:
        spec = taker.tensor
        fits = (given.dtype == "bytes") == (spec.dtype == "bytes") and _may_fit(given, spec)
        wanted = f"{spec.dtype} {show_shape(spec.shape)}"
    if not fits:
        raise LoadError(
            f"{source} is {given.dtype} {show_shape(given.shape)}, and the stage takes {wanted}", key
        )


def _may_fit(given: TensorSpec, wanted: TensorSpec) -> bool:
    if given.ragged or wanted.ragged or ANY_RANK in (given.shape, wanted.shape):
        return True
    guesses = [*wanted.shape, *given.shape]
    for size in (2, *(dim for dim in wanted.shape if isinstance(dim, int))):
        dims = [
            dim if isinstance(dim, int) else guess for dim, guess in zip(given.shape, guesses, strict=False)
        ]
        try:
            return bool(
                fit(
                    wanted,
                    tuple(dim if isinstance(dim, int) else size for dim in dims),
                    given.layout if wanted.layout else None,
                )
            )
        except BadShape:
            continue
    return False
