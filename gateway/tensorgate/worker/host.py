"""The service of a model's worker: holds its runner, and holds the runner to its signature."""

from __future__ import annotations

import gc
import importlib.metadata
import pkgutil
import platform
import re
import time
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tensorgate.errors import BadValue, Declined, LoadError, ModelFailed, summarize
from tensorgate.records import Record
from tensorgate.runner import ModelSource, Runner
from tensorgate.tensors.batches import check_rows
from tensorgate.tensors.dtypes import Array, Tensors, cast, count_rows, is_ragged, numpy_dtype
from tensorgate.tensors.spec import ANY_RANK, TensorSpec, show_shape
from tensorgate.usercode.pinned_files import OpenedFiles
from tensorgate.usercode.scripts import to_array
from tensorgate.worker.adapter import Adapter
from tensorgate.worker.allocator import return_freed_memory
from tensorgate.worker.audit import Audit

_DEBIAN_PACKAGES = {"libgomp.so.1": "libgomp1", "libGL.so.1": "libgl1", "libstdc++.so.6": "libstdc++6"}


@dataclass
class LoadReport(Record):
    """What a worker says about the model that it has loaded."""

    signature: Any
    """A `Signature`, which arrives as JSON."""
    notes: Sequence[str]
    memo: dict[str, Any]


class ModelHost:
    """The methods that the gateway calls in a model's worker."""

    model_seconds = 0.0
    """Of the current call, the part that was spent in the runner."""
    _audit: Audit | None = None
    _adapter: Adapter | None = None
    _opened: OpenedFiles | None = None
    _runner: Runner
    _outputs: dict[str, TensorSpec]
    _stated_shapes: set[str]

    def load(self, runner: str, fields: dict[str, Any]) -> LoadReport:
        source = ModelSource.from_json(fields)
        if source.is_script:
            self._opened = OpenedFiles(source.path, list(source.options.values()))
        try:
            self._runner = pkgutil.resolve_name(runner)(source)
        except LoadError:
            raise
        except BaseException as error:
            raise LoadError(_explain(error, source)) from error
        self._outputs = {spec.name: spec for spec in self._runner.signature.outputs}
        self._stated_shapes = {tensor.name for tensor in source.outputs if tensor.shape is not None}
        return LoadReport(self._runner.signature, self._runner.notes, source.memo)

    def predict(self, inputs: Tensors, wanted: list[str], is_shared: bool = False) -> Tensors:
        """Runs one batch. The outputs of one that several requests share must have its rows."""
        started = time.perf_counter()
        outputs = self.run(wanted, inputs)
        self.model_seconds = time.perf_counter() - started
        if is_shared:
            check_rows(outputs, count_rows(inputs))
        if (audit := self._audit) is None or not audit.is_due(self.model_seconds):
            return outputs
        self._audit = None  # and stays so if it raises, or the rerun could be refused too
        outputs = audit.check(partial(self.run, wanted), inputs, outputs)
        self._audit = audit
        return outputs

    def try_predict(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        """Runs made-up extremes quietly, since their warnings and tracebacks would alarm the operator."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return self.run(wanted, inputs)
            except Exception:
                raise Declined from None

    def start_audit(self, precision: str) -> None:
        self._audit = Audit(precision)

    def adapt(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        """Takes the specs of the tensors that the gateway will send and expect."""
        sides = [list(map(TensorSpec.from_json, side)) for side in (inputs, outputs)]
        self._adapter = Adapter(*sides) if Adapter.is_needed(sides[0] + sides[1]) else None

    def run(self, wanted: list[str], inputs: Tensors) -> Tensors:
        if self._adapter is None:
            return self.run_model(wanted, inputs)
        return self._adapter.run(partial(self.run_model, wanted), inputs)

    def run_model(self, wanted: list[str], inputs: Tensors) -> Tensors:
        outputs = self._runner.predict(inputs)
        return {name: self._conform(self._outputs[name], outputs.get(name)) for name in wanted}

    def data_files(self) -> list[str]:
        """Returns what a script has read so far."""
        return self._opened.only_read() if self._opened else []

    def installed(self, names: list[str]) -> dict[str, str]:
        """Returns the version of Python, and of those of these packages that this environment has."""
        versions = {"python": platform.python_version()}
        for name in names:
            with suppress(importlib.metadata.PackageNotFoundError):
                versions[name] = importlib.metadata.version(name)
        return versions

    def set_threads(self, count: int) -> bool:
        can = self._runner.set_threads(count)
        self.tidy()  # a runner may have built its engine anew
        return can

    def tidy(self) -> None:
        """Gives back what loading and the trial runs have left unused."""
        gc.collect()
        return_freed_memory()

    def extend(self, factory: str, arguments: list[Any], lazily: bool) -> None:
        """Gives this worker a `DecodingHost`, which it cannot import unless it has the libraries."""
        self._get_extension = cache(lambda: pkgutil.resolve_name(factory)(self, *arguments))
        if not lazily:
            self._get_extension()

    def extension(self, method: str, *arguments: Any) -> Any:
        """Calls a method of what `extend` has made."""
        self.model_seconds = 0.0
        return getattr(self._get_extension(), method)(*arguments)

    def _conform(self, spec: TensorSpec, value: Any) -> Array:
        if value is None:
            raise ModelFailed(f"the model returned no output '{spec.name}'")
        array = value if type(value) is np.ndarray else to_array(value)
        try:
            if is_ragged(array):
                return array
            if (
                array.shape == (0,) and spec.shape != ANY_RANK
            ):  # an empty list has no dtype or further axes to go by
                return np.empty(
                    [0, *(dim if isinstance(dim, int) else 0 for dim in spec.shape[1:])],
                    numpy_dtype(spec.dtype),
                )
            array = cast(array, spec.dtype)
        except BadValue as error:
            raise ModelFailed(f"the model's output '{spec.name}' is not {spec.dtype}: {error}") from None
        # Shapes in model files are often wrong about results whose size depends on the data.
        if spec.name in self._stated_shapes and not spec.admits(array.shape):
            shapes = f"{show_shape(array.shape)}, not {show_shape(spec.shape)}"
            raise ModelFailed(f"the model's output '{spec.name}' has shape {shapes}")
        return array


def _explain(error: BaseException, source: ModelSource) -> str:
    if library := re.search(r"(\S+\.so[\d.]*): cannot open shared object", str(error)):
        package = _DEBIAN_PACKAGES.get(library[1])
        remedy = f"`apt install {package}` on Debian" if package else "or add its folder to LD_LIBRARY_PATH"
        return (
            f"the shared library {library[1]} is missing; install the system package that holds it ({remedy})"
        )
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(source.path.parent)]
    own = [frame for frame in own if "site-packages" not in frame.filename]
    place = f"{Path(own[-1].filename).name}, line {own[-1].lineno}" if own else source.path.name
    if isinstance(error, SystemExit):
        return (
            f"{place}: the script exited with {error.code!r} as it was imported, as argparse does "
            'without arguments; put such code under `if __name__ == "__main__":`'
        )
    return f"{place}: {summarize(error)}"
