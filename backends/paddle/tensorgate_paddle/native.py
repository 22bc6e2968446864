"""Paddle's native library, which holds the predictor that `paddle.inference` re-exports.

Loading it alone takes 0.15 s and 200 MB. `import paddle` adds the training stack: 2 s and 100 MB more.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
from functools import cache
from pathlib import Path
from typing import Any

from tensorgate.runner import LoadError


@cache
def library() -> Any:
    package = importlib.util.find_spec("paddle")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'paddle'", name="paddle")
    root = Path(package.origin).parent
    spec = importlib.machinery.PathFinder.find_spec("libpaddle", [str(root / "base")])
    if spec is None or spec.loader is None:
        raise ImportError(f"{root} has no base/libpaddle; install paddlepaddle 3")
    core: Any = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(core)
    core._set_paddle_lib_path(str(root / "libs"))
    if flags := [name for name in os.environ if name.startswith("FLAGS_") and name in core.globals()]:
        core.init_gflags(["--tryfromenv=" + ",".join(name.removeprefix("FLAGS_") for name in flags)])
    core.init_glog("tensorgate")
    core.init_memory_method()
    core.init_devices()
    core.init_tensor_operants()
    core.init_default_kernel_signatures()
    return core


def set_garbage_collection(keep_everything: bool) -> None:
    """Sets how tensors are freed. By default Paddle wakes a second thread to free each one at once."""
    if "FLAGS_eager_delete_tensor_gb" not in os.environ:
        library().globals()["FLAGS_eager_delete_tensor_gb"] = -1.0 if keep_everything else 0.001


def require_gpu(index: int) -> None:
    """Refuses a missing GPU, for which a CPU build would log an error and run on the CPU."""
    core = library()
    if not core.is_compiled_with_cuda():
        raise LoadError("this paddlepaddle is a CPU build; a GPU needs paddlepaddle-gpu", ["device"])
    if index >= (count := core.get_cuda_device_count()):
        raise LoadError(f"there is no gpu:{index}; Paddle finds {count} usable CUDA devices", ["device"])


def version() -> str:
    return str(library().get_version().split()[1])


def operator_names() -> set[str]:
    core = library()
    structural = {
        "combine",
        "split",
        "slice",
        "constant",
        "parameter",
        "shadow_output",
        "if",
        "while",
        "yield",
    }
    return {*dir(core.pir.ops), *core.get_all_op_names(), *structural}
