"""Running a graph that `flow.save` wrote as `model.mlir`. OneFlow has only a private API for it."""

from __future__ import annotations

from typing import Any

import numpy as np
import oneflow as flow
from oneflow.core.job.job_pb2 import Job
from oneflow.framework import graph_build_util, session_context
from oneflow.framework.tensor_tuple_util import convert_to_tensor_tuple

from tensorgate.runner import LoadError, ModelSource, Tensors, TensorSpec, name_outputs
from tensorgate_oneflow import tensors
from tensorgate_oneflow.network import Network
from tensorgate_oneflow.weights import read_variable

_DTYPES = {
    2: "float32",
    3: "float64",
    4: "int8",
    5: "int32",
    6: "int64",
    7: "uint8",
    9: "float16",
    12: "bool",
}


def load_saved_graph(source: ModelSource) -> Network:
    file = source.path / "model.mlir" if source.path.is_dir() else source.path
    if not file.is_file() or "oneflow.return" not in file.read_text(errors="replace"):
        raise LoadError(
            f"{file} is missing or truncated; save the graph with flow.save after one call", ["path"]
        )
    native = flow._oneflow_internal.nn.graph
    job = Job.FromString(native.LoadSerializedJobFromIR(str(file)))
    saved_for = {group.parallel_conf.device_tag for group in job.placement.placement_group}
    if saved_for != {tensors.device.partition(":")[0]}:
        raise LoadError(f"{file} was saved for {' and '.join(saved_for)}; set `device` to match", ["device"])

    def operators(kind: str) -> dict[str, Any]:
        return {op.name: getattr(op, kind) for op in job.net.op if op.HasField(kind)}

    feeds, fetches = (
        {n: c.blob_conf for n, c in operators(k).items()} for k in ("input_conf", "output_conf")
    )
    variables = {
        name: tensors.to_flow(read_variable(file.parent / name, tuple(conf.shape.dim)))
        for name, conf in operators("variable_conf").items()
    }
    names = [declared.name for declared in source.inputs]
    if len(names) != len(feeds):
        names = ["input"] if len(feeds) == 1 else [f"input_{index}" for index in range(len(feeds))]
    inputs = tuple(
        TensorSpec(
            name, _DTYPES[conf.data_type], tuple(conf.shape.dim), range=_id_range(job, feed, variables)
        )
        for name, (feed, conf) in zip(names, feeds.items(), strict=True)
    )
    session = session_context.GetDefaultSession()
    session.TryInit()
    with graph_build_util.graph_build_context(job.job_conf, session):
        for op in job.net.op:  # the saved scope ids belong to the process that saved them
            op.scope_symbol_id = flow._oneflow_internal.GetCurrentScope().symbol_id
        number = flow._oneflow_internal.JobBuildAndInferCtx_GetCurrentJobId()
        graph = native.CNNGraph(job.job_conf.job_name, job.SerializeToString(), number, session._session_ctx)
    state = convert_to_tensor_tuple(list(variables.values()))
    graph.register_input_op_names_and_tensors(list(feeds), _blanks(feeds))
    graph.register_output_op_names_and_tensors(list(fetches), _blanks(fetches))
    graph.register_variable_op_names_and_tensors(list(variables), state)
    graph.complie_and_init_runtime()  # OneFlow's spelling
    output_names = [declared.name for declared in source.outputs]

    def run(arrays: Tensors) -> Tensors:
        results = _blanks(fetches)
        fed = convert_to_tensor_tuple([tensors.to_flow(arrays[name]) for name in names])
        native.SoftSyncNNGraphBuffers(results, graph)
        native.RunLazyNNGraph(fed, results, state, graph)
        native.SoftSyncNNGraphBuffers(results, graph)
        return name_outputs(tuple(results), output_names, tensors.to_numpy)

    first = inputs[0].shape[0] if inputs[0].shape else None
    return Network(inputs, run, first if isinstance(first, int) else None, eager=False)


def _blanks(confs: dict[str, Any]) -> Any:
    blanks = [np.zeros(tuple(conf.shape.dim), _DTYPES[conf.data_type]) for conf in confs.values()]
    return convert_to_tensor_tuple(list(map(tensors.to_flow, blanks)))


def _id_range(job: Any, feed: str, variables: dict[str, Any]) -> tuple[int, int] | None:
    """Returns the ids that every table which this input indexes has a row for."""
    sizes = []
    for operator in (
        op.user_conf for op in job.net.op if op.user_conf.op_type_name in ("gather", "embedding")
    ):
        table, indices = (operator.input[key].s[0] for key in sorted(operator.input, key="indices".__eq__))
        if indices == f"{feed}/out" and (name := table.rpartition("/")[0]) in variables:
            sizes.append(
                variables[name].shape[operator.attr["axis"].at_int64 if "axis" in operator.attr else 0]
            )
    return (0, min(sizes) - 1) if sizes else None
