"""Writing a Paddle model in the formats that other engines read."""

from __future__ import annotations

import shutil
from pathlib import Path

from tensorgate.runner import LoadError, ModelSource, Signature
from tensorgate_paddle.files import find_combined_params, find_program


def to_pdmodel(source: ModelSource, signature: Signature, folder: Path) -> None:
    program = find_program(source.path)
    program = twin if (twin := program.with_suffix(".pdmodel")).is_file() else program
    params = find_combined_params(program)
    if program.suffix == ".json" or params is None:
        raise LoadError("the model is not a .pdmodel with one parameter file")
    shutil.copy(program, folder / "model.pdmodel")
    shutil.copy(params, folder / "model.pdiparams")


def to_onnx(source: ModelSource, signature: Signature, folder: Path) -> None:
    import paddle2onnx

    program = find_program(source.path)
    params = find_combined_params(program)
    # The converter writes its own files beside the model's, which may be watched or read-only.
    copy = shutil.copy(program, folder / f"model{program.suffix or '.pdmodel'}")
    with (folder / "model.pdiparams").open("wb") as combined:
        for file in [params] if params else _separate_params(program):
            combined.write(file.read_bytes())
    paddle2onnx.export(
        str(copy), combined.name, str(folder / "model.onnx"), opset_version=17, optimize_tool="None"
    )
    for file in folder.iterdir():
        if file.suffix in (".json", ".pdmodel", ".pdiparams"):
            file.unlink()


def _separate_params(program: Path) -> list[Path]:
    import paddle

    listed = paddle.base.framework.Program.parse_from_string(program.read_bytes()).list_vars()
    return sorted(
        file
        for variable in listed
        if variable.persistable and (file := program.with_name(variable.name)).is_file()
    )
