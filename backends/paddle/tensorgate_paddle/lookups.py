"""Keeping the ids that a model computes inside their embedding's table.

Paddle checks no id if the embedding has a `padding_idx`, and never checks -1. It answers with the memory that
lies beside the table. So the program is given `ids // (ids == ids % rows)` to look up, which is the same for
a good id, and for any other a division by zero. Paddle does check for that.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tensorgate_paddle import native
from tensorgate_paddle.graph import EMBEDDINGS, Graph, Variable

REFUSAL = "Integer division by zero"
"""The words by which a failed check is known in Paddle's error."""

Lookups = Mapping[str, tuple[Variable, int]]
"""The ids and the table's number of rows, by the name of the embedding's result."""


def guard_lookups(program: Path, graph: Graph) -> bytes | None:
    """Returns the program with its checks added. None if the inputs' ranges already cover every embedding."""
    lookups = {
        operator.outputs[0]: (graph.variables[operator.inputs[0]], rows)
        for operator, rows in graph.computed_lookups()
    }
    if not lookups:
        return None
    return (_guard_pir if program.suffix == ".json" else _guard_program_desc)(program.read_bytes(), lookups)


@contextmanager
def as_file(program: Path, guarded: bytes | None) -> Iterator[Path]:
    """Writes the program to a file, since Paddle reads it, and an old one's parameters, from there."""
    if guarded is None:
        yield program
        return
    with TemporaryDirectory(prefix="tensorgate-") as folder:
        for file in set(program.parent.iterdir()) - {program}:
            Path(folder, file.name).symlink_to(file.absolute())
        Path(folder, program.name).write_bytes(guarded)
        yield Path(folder, program.name)


def _guard_pir(text: bytes, lookups: Lookups) -> bytes:
    numbers: list[int] = []
    blocks: list[dict[str, Any]] = []

    def note(entry: dict[str, Any]) -> dict[str, Any]:
        numbers.append(entry.get("%", 0))
        if "ops" in entry:
            blocks.append(entry)
        return entry

    document = json.loads(text, object_hook=note)
    fresh = count(max(numbers) + 1)
    for block in blocks:
        ops = []
        for op in block["ops"]:
            if op["#"].endswith(".embedding") and (lookup := lookups.get(str(op["O"][0]["%"]))):
                ops += _pir_check(op["I"][0], *lookup, fresh)
                op["I"][0] = {"%": ops[-1]["O"][0]["%"]}
            ops.append(op)
        block["ops"] = ops
    return json.dumps(document).encode()


def _pir_check(given: dict[str, int], ids: Variable, rows: int, fresh: Iterator[int]) -> list[dict[str, Any]]:
    ops = []

    def add(kind: str, inputs: list[Any], code: str, shape: Any, /, **attributes: tuple[str, Any]) -> Any:
        result = {"%": next(fresh)}
        tensor = {"#": "0.t_dtensor", "D": [{"#": f"0.t_{code}"}, shape, "NCHW", [], 0]}
        listed = [{"N": name, "AT": {"#": tag, "D": value}} for name, (tag, value) in attributes.items()]
        ops.append({"#": f"1.{kind}", "A": listed, "I": inputs, "O": [{**result, "TT": tensor}], "OA": []})
        return result

    code, dtype = ids.dtype.replace("int", "i"), ("1.a_dtype", ids.dtype)
    constant = {"shape": ("1.a_intarray", []), "value": ("0.a_f64", float(rows)), "dtype": dtype}
    size = add("full", [], code, [], **constant, place=("1.a_place", [0, 0, ""]))
    wrapped = add("remainder", [given, size], code, ids.shape)
    is_inside = add("equal", [given, wrapped], "bool", ids.shape)
    add("floor_divide", [given, add("cast", [is_inside], code, ids.shape, dtype=dtype)], code, ids.shape)
    return ops


def _guard_program_desc(text: bytes, lookups: Lookups) -> bytes:
    description = native.library().ProgramDesc(text)
    for block in map(description.block, range(description.num_blocks())):
        for index in reversed(range(block.op_size())):
            op = block.op(index)
            if op.type() in EMBEDDINGS and (lookup := lookups.get(op.output("Out")[0])):
                op.set_input("Ids", [_insert_check(block, index, *lookup)])
    return bytes(description.serialize_to_string())


def _insert_check(block: Any, index: int, ids: Variable, rows: int) -> str:
    """Inserts it before the embedding at `index`, and returns the name of the checked ids."""
    types, positions = native.library().VarDesc.VarType, count(index)
    (given,), (prefix,) = block.op(index).input("Ids"), block.op(index).output("Out")

    def add(kind: str, inputs: list[str], result_type: Any, /, **attributes: Any) -> str:
        result = block.var(f"{prefix}.{kind}".encode())
        result.set_type(types.DENSE_TENSOR)
        result.set_dtype(result_type)
        result.set_shape(ids.shape if inputs else [])
        result.set_lod_level(ids.lod_level if inputs else 0)
        op = block._insert_op(next(positions))
        op.set_type(kind)
        for slot, name in zip("XY", inputs, strict=False):
            op.set_input(slot, [name])
        op.set_output("Out", [result.name()])
        for name, value in attributes.items():
            op._set_attr(name, value)
        op.check_attrs()
        return str(result.name())

    dtype = getattr(types, ids.dtype.upper())
    size = add("fill_constant", [], dtype, shape=[], dtype=int(dtype), value=float(rows), str_value=str(rows))
    is_inside = add("equal", [given, add("elementwise_mod", [given, size], dtype)], types.BOOL)
    one = add("cast", [is_inside], dtype, in_dtype=int(types.BOOL), out_dtype=int(dtype))
    return add("elementwise_floordiv", [given, one], dtype)
