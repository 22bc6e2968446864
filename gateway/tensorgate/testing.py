"""The contract's checks as pytest tests, for a backend's author.

class TestMyBackend(BackendConformance):
    @pytest.fixture(scope="class")
    def case(self):
        return Case({"path": "model.bin"}, inputs={"x": rows}, expected={"y": answer_of_the_framework})
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tensorgate.config.document import ConfigError, Document
from tensorgate.errors import BadInput
from tensorgate.fields import split_attribute
from tensorgate.runtime.embedded import Embedded
from tensorgate.tensors.dtypes import Tensors

__all__ = ["BackendConformance", "Case"]

_DISCOVER = "import sys, tensorgate.registry as r; r.Registry.discover()"


@dataclass(frozen=True)
class Case:
    entry: Mapping[str, Any]
    """The model's entry in a config."""
    inputs: Tensors
    """Numbers, in at least three distinct rows, for a model whose rows are independent."""
    expected: Tensors
    """What the framework, run directly, answers."""
    tolerance: float = 1e-4

    def check(self, found: Tensors, rows: Any = slice(None)) -> None:
        for name, array in self.expected.items():
            allowed = self.tolerance * max(1, float(np.abs(array).max()))
            np.testing.assert_allclose(found[name], array[rows], atol=allowed, rtol=0, strict=True)

    def rows(self, rows: Any) -> Tensors:
        return {name: array[rows] for name, array in self.inputs.items()}


def _gateway(entry: Mapping[str, Any]) -> Embedded:
    written = {key: os.fspath(value) if isinstance(value, Path) else value for key, value in entry.items()}
    return Embedded(Document("", Path.cwd(), {"models": {"model": written}}))


class BackendConformance:
    """The tests that every backend should pass. Subclass it as `Test...`, with a class fixture `case`."""

    @pytest.fixture(scope="class")
    @classmethod
    def served(cls, case: Case) -> Iterator[Embedded]:
        with _gateway(case.entry) as served:
            yield served

    def test_answers_equal_the_frameworks(self, served: Embedded, case: Case) -> None:
        case.check(served.predict("model", case.inputs))

    def test_any_number_of_rows_in_any_order(self, served: Embedded, case: Case) -> None:
        for rows in ([0], [2, 0, 1], [1] * 9, [2]):
            case.check(served.predict("model", case.rows(rows)), rows)

    def test_wide_big_endian_strided_arrays_give_the_same(self, served: Embedded, case: Case) -> None:
        strided = {
            name: np.asfortranarray(array.astype(">f8").repeat(2, 0))[::2]
            for name, array in case.inputs.items()
        }
        case.check(served.predict("model", strided))

    def test_requests_that_arrive_together_each_get_their_own(self, served: Embedded, case: Case) -> None:
        orders = [[index % 3] * (1 + index % 2) for index in range(24)]
        for rows, found in zip(
            orders, served.predict_together("model", list(map(case.rows, orders))), strict=True
        ):
            case.check(found, rows)

    def test_the_signature_describes_the_outputs(self, served: Embedded, case: Case) -> None:
        found = served.predict("model", case.inputs)
        for name, spec in served.contract("model").outputs.items():
            assert found[name].dtype.name == spec.dtype
            assert spec.admits(found[name].shape)

    def test_what_does_not_fit_is_refused_and_harms_nothing(self, served: Embedded, case: Case) -> None:
        for name, array in case.inputs.items():
            for unfit in (array[:0], array[..., None, None].repeat(7, -1), np.full(array.shape, "word")):
                with pytest.raises(BadInput, match=name):
                    served.predict("model", {**case.inputs, name: unfit})
        case.check(served.predict("model", case.inputs))

    def test_a_killed_worker_is_replaced(self, served: Embedded, case: Case) -> None:
        running = served.status("model").running
        assert running is not None
        os.kill(running.workers[0], signal.SIGKILL)
        case.check(served.predict("model", case.inputs))

    def test_truncated_files_fail_the_load(self, case: Case, tmp_path: Path) -> None:
        key = "weights" if case.entry.get("weights") else "path"
        location, attribute = split_attribute(os.fspath(case.entry[key]))
        path, copy = Path(location), tmp_path / Path(location).name
        shutil.copytree(path, copy) if path.is_dir() else shutil.copy(path, copy)
        for file in filter(Path.is_file, tmp_path.rglob("*")):
            os.truncate(file, min(file.stat().st_size // 2, 40))
        with (
            pytest.raises(ConfigError),
            _gateway({**case.entry, key: f"{copy}:{attribute}" if attribute else copy}),
        ):
            pass

    def test_the_gateway_half_imports_no_runner(self, served: Embedded) -> None:
        backend = served.gateway.registry.backends[served.status("model").backend or ""]
        module = backend.runner.partition(":")[0]
        script = f"{_DISCOVER}; sys.exit({module!r} in sys.modules)"
        assert subprocess.call([sys.executable, "-c", script]) == 0
