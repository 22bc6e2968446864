"""Reading a program file into a `Graph`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorgate.runner import LoadError
from tensorgate_paddle import native
from tensorgate_paddle.graph import Graph, Operator, Variable

# The highest `base_code.version` that the supported Paddle releases write.
_PIR_VERSION = 4

_PIR_DTYPES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "ui8": "uint8",
    "bf16": "bfloat16",
    "c64": "complex64",
    "c128": "complex128",
}
_LEADING_SLOTS = {"Ids": 0, "Input": 0, "X": 0, "W": 1, "Out": 0, "Output": 0, "Y": 2}
_ATTRIBUTES = ("data_format", "axis", "scale", "bias")


def read_graph(program: Path) -> Graph:
    try:
        graph = (_read_pir if program.suffix == ".json" else _read_program_desc)(program)
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        raise LoadError(
            f"{program} is truncated, or is not a Paddle program; export or copy it again"
        ) from None
    if not graph.feeds or not graph.fetches:
        raise LoadError(
            f"{program} has no inputs or no outputs; export it with paddle.jit.save and an input_spec"
        )
    return graph


def _read_pir(program: Path) -> Graph:
    document = json.loads(program.read_bytes())
    if document["base_code"]["version"] > _PIR_VERSION:
        raise too_new(program, f"a newer Paddle (format {document['base_code']['version']})")
    graph = Graph()
    constants: dict[str, Any] = {}
    top = document["program"]
    graph.has_branches = any("regions" in op for op in top["regions"][0]["blocks"][0]["ops"])
    for op in _pir_operators(top):
        kind = op["#"].partition(".")[2] or op["#"]
        results = op.get("O") or []
        results = results if isinstance(results, list) else [results]
        for result in results:
            if result["TT"]["#"].endswith("t_dtensor"):
                code, shape = result["TT"]["D"][0]["#"].partition("t_")[2], result["TT"]["D"][1]
                graph.variables[str(result["%"])] = Variable(_PIR_DTYPES.get(code, code), tuple(shape))
        outputs = [str(result["%"]) for result in results]
        if kind == "p":
            graph.parameters[op["A"][3]] = graph.variables[outputs[0]]
            continue
        inputs = [str(operand["%"]) for operand in op.get("I", ())]
        attributes = {attribute["N"]: _pir_value(attribute["AT"]) for attribute in op.get("A", ())}
        if kind in ("data", "feed"):
            if not _is_persistable(op):
                graph.feeds[attributes["name"]] = outputs[0]
        elif kind == "fetch":
            graph.fetches[attributes["name"]] = inputs[0]
        else:
            if kind == "full":
                constants[outputs[0]] = attributes.get("value")
            elif kind == "scale":
                attributes["scale"] = constants.get(inputs[1])
            graph.operators.append(Operator(kind, inputs, outputs, attributes))
    return graph


def _pir_operators(holder: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for region in holder.get("regions", ()):
        for block in region["blocks"]:
            for op in block["ops"]:
                yield op
                yield from _pir_operators(op)


def _pir_value(attribute: dict[str, Any]) -> Any:
    value = attribute.get("D")
    return list(map(_pir_value, value or ())) if attribute["#"].endswith("a_array") else value


def _is_persistable(op: dict[str, Any]) -> bool:
    return any(entry["N"] == "persistable" and any(_pir_value(entry["AT"])) for entry in op.get("OA", ()))


def _read_program_desc(program: Path) -> Graph:
    core = native.library()
    description = core.ProgramDesc(program.read_bytes())
    graph = Graph(has_branches=description.num_blocks() > 1)
    release = (description._version() // 10**6, description._version() // 1000 % 1000)
    if release > tuple(map(int, native.version().split(".")[:2])):
        raise too_new(program, f"Paddle {release[0]}.{release[1]}")
    known = set(core.get_all_op_names())
    for block in map(description.block, range(description.num_blocks())):
        for variable in block.all_vars():
            if variable.type() == core.VarDesc.VarType.DENSE_TENSOR:
                dtype = variable.dtype().name.lower().replace("fp", "float").replace("bf", "bfloat")
                found = Variable(dtype, tuple(variable.shape()), variable.lod_level())
                graph.variables[variable.name()] = found
                if variable.persistable():
                    graph.parameters[variable.name()] = found
        ends: dict[str, dict[int, str]] = {"feed": {}, "fetch": {}}
        for op in map(block.op, range(block.op_size())):
            if op.type() not in known:
                raise unknown_operator(program, op.type())
            inputs, outputs = _by_slot(op.inputs()), _by_slot(op.outputs())
            if op.type() in ends:
                ends[op.type()][op.attr("col")] = (outputs if op.type() == "feed" else inputs)[0]
            else:
                attributes = {name: op.attr(name) for name in _ATTRIBUTES if op.has_attr(name)}
                graph.operators.append(Operator(op.type(), inputs, outputs, attributes))
        graph.feeds |= {name: name for _, name in sorted(ends["feed"].items())}
        graph.fetches |= {name: name for _, name in sorted(ends["fetch"].items())}
    return graph


def _by_slot(slots: dict[str, list[str]]) -> list[str]:
    return [
        name for slot in sorted(slots, key=lambda slot: _LEADING_SLOTS.get(slot, 9)) for name in slots[slot]
    ]


def too_new(program: Path, exporter: str) -> LoadError:
    return LoadError(
        f"{program} was exported by {exporter}, and the runtime is Paddle {native.version()}; name a newer "
        "paddlepaddle in `environment.requirements`, or export the model with this release"
    )


def unknown_operator(program: Path, name: str) -> LoadError:
    return LoadError(
        f"{program} uses the operator '{name}', which Paddle {native.version()} does not have; export the "
        "model without it, or name a paddlepaddle that has it in `environment.requirements`"
    )
