"""Loading a job from an old script, and learning its inputs by running it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import oneflow as flow

from tensorgate.runner import (
    LoadError,
    ModelSource,
    Tensors,
    TensorSpec,
    import_file,
    load_attribute,
    name_outputs,
    sample_tensors,
)
from tensorgate_oneflow import tensors
from tensorgate_oneflow.legacy import image_ops, layers, math_ops, nn_ops, tensor_ops  # noqa: F401
from tensorgate_oneflow.legacy.blob import OPERATORS, Blob
from tensorgate_oneflow.legacy.facade import IGNORED, Namespace, redirect_imports
from tensorgate_oneflow.legacy.jobs import Job, ListPlaceholder, Revise, ScriptRuns, feed
from tensorgate_oneflow.legacy.variables import store
from tensorgate_oneflow.network import Network

_SETTINGS = """config env distribute regularizers optimizer losses function_config FunctionConfig
    ExecutionConfig scope.placement scope.mirrored_view scope.consistent_view device_prior_placement
    fixed_placement truncated_normal clear_default_session enable_eager_execution load_variables watch
    watch_diff watch_scope sync_default_session"""
_DTYPES = "float float16 float32 float64 double int8 int32 int64 uint8 tensor_buffer dtype core"
_PICTURE_SIDE = 256


def defines_a_job(source: ModelSource) -> bool:
    scripts = (file.read_text(errors="replace") for file in source.files() if file.suffix == ".py")
    return any(re.search(r"(?m)^[^#\n]*\b(global_function|flow\.function)\(", text) for text in scripts)


def load_job(source: ModelSource) -> Network:
    job = _import_job(source)
    placeholders = job.placeholders()
    feed.specs = {
        name: TensorSpec(name, tensors.dtype_name(holder.dtype), tuple(holder.shape))
        for name, holder in placeholders.items()
    }
    names = [declared.name for declared in source.outputs]

    def run(arrays: Tensors) -> Tensors:
        return name_outputs(_flat(job.run(arrays)), names, lambda blob: tensors.to_numpy(blob.tensor))

    results: dict[str, Any] = name_outputs(_flat(_learn_inputs(job)), names, lambda blob: blob)
    for name, spec in list(feed.specs.items()):
        if spec.picture or isinstance(placeholders.get(name), ListPlaceholder):
            feed.specs[name] = _with_free_axes(job, spec)
    inputs = tuple(
        replace(spec, needed_by=tuple(output for output, blob in results.items() if name in blob.sources))
        for name, spec in feed.specs.items()
    )
    if not inputs:
        raise LoadError(f"{job.body.__name__} has no placeholders and decodes no records", ["path"])
    rows = inputs[0].shape[0] if inputs[0].shape else None
    return Network(inputs, run, rows if isinstance(rows, int) else None)


def _import_job(source: ModelSource) -> Job:
    if source.options:
        raise LoadError("a job takes only the option `argv`, its script's command line", ["options"])
    if source.weights is not None and not source.weights.is_dir():
        raise LoadError("a job's weights are its checkpoint folder", ["weights"])
    store.folder = source.weights
    dtypes = {name: getattr(flow, name) for name in _DTYPES.split()}
    redirect_imports(Namespace({**OPERATORS, **dict.fromkeys(_SETTINGS.split(), IGNORED), **dtypes}))
    try:
        import_file(source.path)
    except (ScriptRuns, FileNotFoundError):  # a script's own run often starts by opening a sample file
        if not any(isinstance(member, Job) for member in vars(import_file(source.path)).values()):
            raise
    job = load_attribute(
        source.path, source.attribute, lambda _, job: isinstance(job, Job) and not job.trains
    )
    if callable(job) and not isinstance(job, Job):
        job = job()
    if not isinstance(job, Job) or job.trains:
        raise LoadError(f"'{source.attribute}' is not a global_function of type predict", ["path"])
    return job


def _learn_inputs(job: Job) -> Any:
    """Runs the job until it no longer revises an input, and returns its result."""
    feed.learning = True
    try:
        while True:
            try:
                return job.run(sample_tensors(map(_with_safe_ids, feed.specs.values()), free=_PICTURE_SIDE))
            except Revise as revision:
                feed.specs[revision.spec.name] = revision.spec
    finally:
        feed.learning = False


def _with_safe_ids(spec: TensorSpec) -> TensorSpec:
    return replace(spec, range=(0, 0)) if "int" in spec.dtype and not spec.picture else spec


def _with_free_axes(job: Job, spec: TensorSpec) -> TensorSpec:
    """Frees a picture's sides, or a list placeholder's axes, where the body runs at a very different size."""
    for axes in [(1, 2)] if spec.picture else [(axis,) for axis in range(1, len(spec.shape))]:
        sizes = {axis: spec.shape[axis] for axis in axes}
        other = {axis: size * 3 // 5 + 1 if isinstance(size, int) else 301 for axis, size in sizes.items()}
        shape = tuple(other.get(axis, size) for axis, size in enumerate(spec.shape))
        trial = {**feed.specs, spec.name: replace(spec, shape=shape)}
        try:
            job.run(sample_tensors(map(_with_safe_ids, trial.values()), free=_PICTURE_SIDE))
        except Exception:
            continue
        free = tuple(f"{spec.name}_{axis}" if axis in axes else size for axis, size in enumerate(spec.shape))
        spec = replace(spec, shape=free)
    return spec


def _flat(result: Any) -> Any:
    """Flattens nested returns to one mapping or one tuple."""
    if isinstance(result, Mapping):
        return dict(_named(result, ""))
    return tuple(blob for _, blob in _named(result, "")) if isinstance(result, list | tuple) else result


def _named(node: Any, name: str) -> Iterator[tuple[str, Blob]]:
    if isinstance(node, Blob):
        yield name, node
    elif node is not None:
        for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _named(child, f"{name}_{key}" if name else str(key))
