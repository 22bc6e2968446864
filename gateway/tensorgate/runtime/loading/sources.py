"""From a model's config entry to the files, and the backend, that a worker loads."""

import asyncio
import tarfile
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tensorgate.cache.entries import ensure, entry_for, hold_enclosing
from tensorgate.config.schema import ModelConfig
from tensorgate.errors import LoadError
from tensorgate.fields import split_attribute
from tensorgate.interface.settings import InputConfig, TensorConfig
from tensorgate.locations import ARCHIVE_SUFFIX
from tensorgate.plugin import Backend
from tensorgate.registry import Registry
from tensorgate.runner import Declared, ModelSource, visible_files
from tensorgate.runtime.loading.model_files import digest_of, identity_of
from tensorgate.runtime.processes.machine import gpu_count
from tensorgate.tensors.spec import BATCH

_ABOVE_A_SCRIPT = 5


async def find_source(config: ModelConfig, registry: Registry) -> tuple[Backend, ModelSource]:
    scheme, _, name = config.path.rpartition("://")
    path, attribute = (scheme, name) if scheme else split_attribute(config.path)
    source = ModelSource(
        Path(path) if scheme else _model_within(await _existing(path, "path"), registry),
        attribute,
        _only_folder(await _existing(config.weights, "weights")) if config.weights else None,
        _declared(config.inputs),
        _declared(config.outputs),
        config.options,
        config.threads or 1,
        scheme=scheme or None,
        precision=config.precision,
    )
    backend = registry.backend_for(config.backend, source)
    if source.weights and not backend.takes_weights:
        raise LoadError(f"the {backend.name} backend takes no `weights`", ["weights"])
    if not config.gpus:
        return backend, source
    if not backend.runs_on_gpus:
        raise LoadError(f"the {backend.name} backend does not choose a device", ["device"])
    # Checked before gigabytes of a GPU build are installed for nothing.
    if max(config.gpus) >= (count := await asyncio.to_thread(gpu_count)):
        raise LoadError(f"there is no gpu:{max(config.gpus)}; nvidia-smi finds {count} here", ["device"])
    return backend, replace(source, gpu=config.gpus[0])


def refuse_unnamed_code(location: str, downloaded: Path, backend: Backend, source: ModelSource) -> None:
    """Refuses a script or a pickle that was only found in a repository. Naming it says that it is trusted."""
    if downloaded.is_dir() and backend.runs_code(source):
        files = visible_files(source.path) if source.path.is_dir() else [source.path]
        file = next(filter(backend.recognize, files), source.path).relative_to(downloaded)
        remedy = f"if you trust it, give {location.rstrip('/')}/{file} as the path"
        raise LoadError(f"loading this model would run the repository's code; {remedy}", ["path"])


async def _existing(location: str, key: str) -> Path:
    path = Path(location)
    hold_enclosing(path)
    if not path.exists():
        raise LoadError(f"{path} does not exist", [key])
    if not (path.is_file() and ARCHIVE_SUFFIX.search(path.name)):
        return path
    before = identity_of(path)
    try:
        identity = await asyncio.to_thread(digest_of, path)
    except OSError as error:
        raise LoadError(f"cannot read {path}: {error.strerror}", [key]) from None

    async def fill(folder: Path) -> None:
        try:
            await asyncio.to_thread(_unpack, path, folder)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, OSError) as error:
            raise LoadError(f"cannot unpack {path}: {str(error).splitlines()[0]}", [key]) from None
        if identity_of(path) != before:
            raise LoadError(f"{path} changed while it was unpacked", [key])

    return await ensure(entry_for("archives", path.name, identity), fill)


def _unpack(archive: Path, folder: Path) -> None:
    """Unpacks a zip or tar file. Neither format's reader lets a member land outside the folder."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder, [name for name in zipped.namelist() if not name.startswith("__MACOSX")])
    else:
        with tarfile.open(archive) as tar:
            tar.extractall(folder, [m for m in tar if not Path(m.name).name.startswith("._")])


def _model_within(path: Path, registry: Registry) -> Path:
    """Finds the model in a folder, since downloads often wrap it in one or two, beside other things."""
    scripts = [path / "model.py"] if (path / "model.py").is_file() else visible_files(path, "*.py")
    # What is surely a model comes first, however deep it lies. A loose pickle or checkpoint may be data.
    for least in (_ABOVE_A_SCRIPT,) if len(scripts) == 1 else (_ABOVE_A_SCRIPT, 1):
        for pattern in ("", "*", "*/*", "*/*/*") if path.is_dir() else ():
            folders = [c for c in visible_files(path, pattern) if c.is_dir()] if pattern else [path]
            found = [
                folder
                for folder in folders
                if "__MACOSX" not in folder.relative_to(path).parts
                and any(backend.recognize(folder) >= least for backend in registry.backends.values())
            ]
            if len(found) > 1:
                names = ", ".join(str(folder.relative_to(path)) for folder in found[:8])
                remedy = "give one's folder as the path"
                raise LoadError(f"{path} holds several models ({names}); {remedy}", ["path"])
            if found:
                return found[0]
    return scripts[0] if len(scripts) == 1 else path


def _only_folder(path: Path) -> Path:
    children = visible_files(path) if path.is_dir() else []
    is_wrapper = len(children) == 1 and not (children[0] / "out").is_file()
    return _only_folder(children[0]) if is_wrapper else path


def _declared(entries: Mapping[str, TensorConfig]) -> tuple[Declared, ...]:
    declared: dict[str, Declared] = {}
    for name, entry in entries.items():
        tensor, bounds, ragged, default = entry.tensor or name, None, False, None
        if isinstance(entry, InputConfig):
            bounds = None if entry.steps else entry.range  # with steps, it is about what clients send
            ragged, default = entry.ragged, entry.default_value
            dtype, size = ("int64", entry.text.length or "length") if entry.text else ("float32", 2)
            feeds = {"ids": tensor, **entry.feeds} if entry.text else entry.feeds
            declared |= {fed: Declared(fed, dtype, (BATCH, size)) for fed in feeds.values()}
            if entry.text:
                continue
        shape = entry.shape or (BATCH,) if entry.dtype == "json" else entry.shape
        declared.setdefault(tensor, Declared(tensor, entry.dtype, shape, bounds, ragged, default))
    return tuple(declared.values())
