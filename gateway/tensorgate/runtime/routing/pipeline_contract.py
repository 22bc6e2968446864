"""A pipeline's contract, which follows from its stages', and the mismatches that refuse it."""

from collections.abc import Mapping
from typing import Any

from tensorgate.config.schema import PipelineConfig
from tensorgate.contract.shapes import fit
from tensorgate.errors import BadShape, Key, LoadError, suggest
from tensorgate.tensors.spec import BATCH, TensorSpec, show_shape

Facts = Mapping[str, Any]


def pipeline_recipe(config: PipelineConfig, stages: Mapping[str, Facts]) -> dict[str, Any]:
    """The recipe of an `Interface`, from what each stage's endpoint says about itself."""
    takers: dict[str, list[tuple[Facts, Any]]] = {name: [] for name in config.inputs}
    for stage, entry in config.stages.items():
        facts = stages[stage]
        for name, source in entry.inputs.items():
            key: Key = ("stages", stage, "inputs", name)
            if name not in facts["inputs"]:
                raise LoadError(f"{entry.model} has no such input; {suggest(name, facts['inputs'])}", key)
            if source in takers:
                takers[source].append(
                    (facts["inputs"][name], (facts["example"] or {}).get("inputs", {}).get(name))
                )
            else:
                _check(source, _output(source, stages, key), facts["inputs"][name], key)
        for name, taken in facts["inputs"].items():
            if name not in entry.inputs and not taken.get("optional"):
                raise LoadError(
                    f"nothing feeds the input '{name}' of {entry.model}", ("stages", stage, "inputs")
                )
    inputs = [_input(name, [taken for taken, _ in uses]) for name, uses in takers.items()]
    outputs = [
        {**vars(_output(source, stages, ("outputs", n))), "name": n} for n, source in config.outputs.items()
    ]
    examples = {name: uses[0][1] for name, uses in takers.items()}
    return {
        "signature": {"inputs": list(map(vars, inputs)), "outputs": outputs, "aliases": {}},
        "inputs": {},
        "outputs": {},
        "replies": outputs,
        "example": None if None in examples.values() else {"inputs": examples},
    }


def _spec(name: str, facts: Facts) -> TensorSpec:
    return TensorSpec.from_json({**facts, "name": name, "range": None})


def _output(source: str, stages: Mapping[str, Facts], key: Key) -> TensorSpec:
    stage, _, name = source.partition(".")
    outputs = stages[stage]["outputs"]
    if name not in outputs:
        raise LoadError(f"the stage {stage} has no output '{name}'; {suggest(name, outputs)}", key)
    return _spec(source, outputs[name])


def _input(name: str, takers: list[Facts]) -> TensorSpec:
    """Pictures are decoded here, once, however many stages take them."""
    kinds = {taker["kind"] for taker in takers}
    if "image" in kinds:
        spec = TensorSpec(name, "uint8", (BATCH, f"{name}_1", f"{name}_2", 3), "NHWC", picture="rgb")
    elif "text" in kinds:
        spec = TensorSpec(name, "bytes", (BATCH, 2) if takers[0].get("pairs") else (BATCH,))
    else:
        dtypes = {taker["dtype"] for taker in takers}
        widest = "int64" if all("int" in dtype for dtype in dtypes) else "float64"
        spec = _spec(name, {**takers[0], "dtype": dtypes.pop() if len(dtypes) == 1 else widest})
    for taker in takers:
        _check(name, spec, taker, ("inputs",))
    return spec


def _check(source: str, given: TensorSpec, taker: Facts, key: Key) -> None:
    if taker["kind"] == "image":
        fits, wanted = given.dtype == "bytes" or len(given.shape) in (3, 4), "pictures"
    elif taker["kind"] == "text":
        fits, wanted = given.dtype == "bytes", "text"
    else:
        spec = _spec("", taker)
        fits = (given.dtype == "bytes") == (spec.dtype == "bytes") and _may_fit(given, spec)
        wanted = f"{spec.dtype} {show_shape(spec.shape)}"
    if not fits:
        raise LoadError(
            f"{source} is {given.dtype} {show_shape(given.shape)}, and the stage takes {wanted}", key
        )


def _may_fit(given: TensorSpec, wanted: TensorSpec) -> bool:
    if given.ragged or wanted.ragged:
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
