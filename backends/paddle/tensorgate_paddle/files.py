"""Finding a model's files, in any of Paddle's three formats."""

from __future__ import annotations

import re
from pathlib import Path

from tensorgate.runner import LoadError, visible_files

_OLD_PROGRAMS = ("__model__", "model")
_OLD_PARAMS = ("__params__", "params", "__variables__")


def find_programs(path: Path) -> list[Path]:
    """Returns the program files at `path`: a folder, one of a model's files, or their common prefix."""
    if path.is_file() and path.suffix != ".pdiparams":
        return [path] if _is_program(path) else []
    folder = path if path.is_dir() else path.parent
    files = [file for file in visible_files(folder) if path in (folder, file.with_suffix(".pdiparams"))]
    programs = list(filter(_is_program, files))
    # A model exported in both formats is one model, and Paddle 3 runs PIR faster.
    return [
        file for file in programs if file.suffix != ".pdmodel" or file.with_suffix(".json") not in programs
    ]


def _is_program(file: Path) -> bool:
    if not file.is_file():
        return False
    if file.suffix == ".json":
        with file.open("rb") as stream:
            return b'"base_code"' in stream.read(256)
    return file.suffix == ".pdmodel" or file.name in _OLD_PROGRAMS


def find_program(path: Path) -> Path:
    programs = find_programs(path)
    if not programs:
        raise LoadError(
            f"{path} holds no Paddle inference model: a .json, .pdmodel or __model__ file. "
            "Export trained weights (.pdparams) with paddle.jit.save first",
            ["path"],
        )
    if len(programs) > 1:
        names = ", ".join(file.name for file in programs)
        raise LoadError(f"{path} holds several models ({names}); give one's file as the path", ["path"])
    return programs[0]


def find_combined_params(program: Path) -> Path | None:
    """Returns the one file with every parameter, or None if each has a file of its own."""
    candidates = [program.with_suffix(".pdiparams"), *(program.with_name(name) for name in _OLD_PARAMS)]
    if (
        len(others := visible_files(program.parent, "*.pdiparams")) == 1
        and len(find_programs(program.parent)) == 1
    ):
        candidates += others
    return next((file for file in candidates if file.is_file()), None)


def files_beside(program: Path) -> list[Path]:
    """Lists a program's parameters and the files that describe it, in a folder that may hold others."""
    params = find_combined_params(program)
    beside = [file for file in program.parent.glob("*") if file.is_file()]
    return [
        file for file in beside if params in (None, file) or file.suffix in (".yml", ".yaml", ".prototxt")
    ]


def read_aliases(folder: Path) -> dict[str, str]:
    """Returns the names that Paddle Serving's clients use, by tensor name. Its shapes are unreliable."""
    file = folder / "serving_server_conf.prototxt"
    if not file.is_file():
        return {}
    blocks = re.findall(r"(?:feed|fetch)_var\s*:?\s*\{([^}]*)\}", file.read_text(errors="replace"))
    entries = [dict(re.findall(r"""\b(name|alias_name)\s*:\s*["']([^"']*)["']""", block)) for block in blocks]
    return {
        entry["name"]: entry["alias_name"] for entry in entries if len(entry) == 2 and entry["alias_name"]
    }
