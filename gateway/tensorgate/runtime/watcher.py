"""Reloading when the config or a model's files change."""

import asyncio
import logging
from contextlib import aclosing, suppress
from pathlib import Path

from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.loading.model_files import named_paths

log = logging.getLogger(__name__)

_QUIET_MS = 200
_LONGEST_WAIT_MS = 60_000
_REVIEW_MS = 1000


async def watch(gateway: Gateway) -> None:
    """Reloads at each change, once the files lie still, so that a copy in progress is not loaded."""
    from watchfiles import awatch

    while True:
        paths, folders = await asyncio.to_thread(_watched, gateway)
        loaded = _loaded_versions(gateway)

        def matters(change: object, name: str, paths: set[Path] = paths) -> bool:
            path = Path(name)
            is_own = path.suffix != ".log" and path.name != "__pycache__" and not path.name.startswith(".")
            # Kubernetes swaps a mounted config through a link named ..data.
            return path in paths or path.name == "..data" or (is_own and path.parent in paths)

        changes = awatch(
            *folders,
            watch_filter=matters,
            recursive=False,
            step=_QUIET_MS,
            debounce=_LONGEST_WAIT_MS,
            rust_timeout=_REVIEW_MS,
            yield_on_timeout=True,
        )
        try:
            async with aclosing(changes):
                first = True
                async for changed in changes:
                    # The first pass covers what changed while nothing was watching.
                    if changed or (first and await _has_changed(gateway)):
                        await gateway.reload()
                        break
                    if loaded != _loaded_versions(gateway):
                        break
                    first = False
        except FileNotFoundError:
            await asyncio.sleep(_QUIET_MS / 1000)
        except (OSError, RuntimeError) as error:
            log.warning("cannot watch files (%s); send SIGHUP to reload", error)
            return


def _loaded_versions(gateway: Gateway) -> set[object]:
    return {version.stamp for version in gateway.catalog.versions()}


async def _has_changed(gateway: Gateway) -> bool:
    return await asyncio.to_thread(gateway.source.has_changed) or not all(
        await asyncio.gather(*(model.is_current() for model in gateway.catalog.models.values()))
    )


def _watched(gateway: Gateway) -> tuple[set[Path], set[Path]]:
    """Returns the paths whose change matters, and the folders that show such changes."""
    paths = set(gateway.source.paths())
    for model in gateway.catalog.models.values():
        paths.update(named_paths(model.config))
        for version in (*model.versions.values(), *model.rejected.values()):
            paths.update(named_paths(version.config), (file for file, *_ in version.stamp or ()))
    folders = set()
    for path in paths:
        with suppress(OSError):
            folders |= {folder for folder in (path, path.parent, path.resolve().parent) if folder.is_dir()}
    return paths, folders
