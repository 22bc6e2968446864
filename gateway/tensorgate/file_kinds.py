"""What a file that no backend takes looks like, and what to do with it."""

from pathlib import Path

from tensorgate.runner import visible_files

_AS_WEIGHTS = "give the code that builds the network as the path, as in net.py:Net, and this as `weights`"
_WRAP = "or wrap it in a Python function, and give that file as the path"
_TENSORFLOW = f"convert it to ONNX with tf2onnx, {_WRAP}"

_BY_START = {
    b"version https://git-lfs": ("a Git LFS pointer", "run `git lfs pull` to get the file itself"),
    b"/annex/objects/": ("a git-annex pointer", "run `git annex get` to get the file itself"),
    b"<!doctype html": ("a web page", "download the file itself, not the page that shows it"),
    b"<html": ("a web page", "download the file itself, not the page that shows it"),
    b"gguf": ("a GGUF language model", "serve it with llama.cpp, since replies here are not streamed"),
    b"\x89hdf": ("a Keras or other HDF5 file", _TENSORFLOW),
}
_BY_PATTERN = {
    "adapter_config.json": ("a PEFT adapter", "merge it into its base model, and save that"),
    "model_index.json": ("a diffusers pipeline", "wrap it in a Python function, and give that as the path"),
    "saved_model.pb": ("a TensorFlow SavedModel", _TENSORFLOW),
    "*.safetensors": (
        "weights with no network",
        f"give the folder that also has their config.json, or {_AS_WEIGHTS}",
    ),
    "*.pt *.pth *.ckpt *.bin *.npz": ("a checkpoint of weights", _AS_WEIGHTS),
    "*.pdparams *.pdopt": ("a Paddle training checkpoint", "export it with paddle.jit.save or its toolkit"),
    "*.pdiparams": ("Paddle's weights", "put the program (.json or .pdmodel) of the same name beside them"),
    "*.keras *.pb *.tflite": ("a TensorFlow or Keras model", _TENSORFLOW),
    "*.engine *.plan *.trt": ("a TensorRT engine", "serve the ONNX file that it was built from"),
    "*.cbm": ("a CatBoost model", f"save it with format='onnx', {_WRAP}"),
    "*.mlmodel *.mlpackage": ("a Core ML model", "serve the model that it was converted from"),
    "*.ipynb": ("a notebook", "save its model to a file, or its code as a .py file"),
    "config.json": ("a hub model's config", "give its folder, with the safetensors or ONNX files in it"),
}


def advice_for(path: Path) -> str | None:
    """Says what a file, or one in a folder, seems to be, and what to do next."""
    files = visible_files(path)[:1000] if path.is_dir() else [path]
    starts = {file: _start_of(file) if file.is_file() else b"" for file in files}
    found = [(f, kind) for start, kind in _BY_START.items() for f in files if starts[f].startswith(start)]
    for patterns, kind in _BY_PATTERN.items():
        found += [(f, kind) for f in files for p in patterns.split() if f.match(p, case_sensitive=False)]
    for file, (what, remedy) in found:
        return f"{file.name} looks like {what}: {remedy}"
    return None


def _start_of(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(64).lstrip().lower()
    except OSError:
        return b""
