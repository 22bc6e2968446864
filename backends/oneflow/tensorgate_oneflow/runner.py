"""The worker half."""

from __future__ import annotations

import sys
from dataclasses import replace

import oneflow as flow

from tensorgate.runner import ModelSource, Runner, Signature, Tensors, output_specs
from tensorgate_oneflow import guards, tensors
from tensorgate_oneflow.legacy.scripts import defines_a_job, load_job
from tensorgate_oneflow.modules import load_module
from tensorgate_oneflow.rows import for_any_rows
from tensorgate_oneflow.saved_graph import load_saved_graph

_LOADERS = {"module": load_module, "job": load_job, "saved graph": load_saved_graph}


class OneFlowRunner(Runner):
    def __init__(self, source: ModelSource) -> None:
        tensors.use_device(source.gpu)
        flow.set_grad_enabled(False)
        flow.set_num_threads(source.threads)  # never changed later: on a CPU a second one gains nothing
        guards.install()
        network = for_any_rows(guards.observe(_LOADERS[kind_of(source)](with_script_arguments(source))))
        self._run = network.run
        self.notes = network.notes
        self.signature = Signature(network.inputs, output_specs(source, network.run, network.inputs))

    def predict(self, inputs: Tensors) -> Tensors:
        return self._run(inputs)


def kind_of(source: ModelSource) -> str:
    if source.scheme is None and source.path.suffix != ".py":
        return "saved graph"
    return "job" if defines_a_job(source) else "module"


def with_script_arguments(source: ModelSource) -> ModelSource:
    """Moves the option `argv` to where zoo scripts parse it as they are imported."""
    options = dict(source.options)
    sys.argv = [str(source.path), *map(str, options.pop("argv", ()))]
    return replace(source, options=options)
