"""`tensorgate backends`."""

from __future__ import annotations

from tensorgate.cli.terminal import print_table
from tensorgate.plugin import Backend
from tensorgate.registry import Registry
from tensorgate.runtime.environments import fits_here, folder_for


def run_backends() -> None:
    registry = Registry.discover()
    rows = [[name, registry.origins["backend", name], _status(b)] for name, b in registry.backends.items()]
    rows += [
        ["", plugin, f"no: the plugin is broken: {reason}"] for plugin, reason in registry.broken.items()
    ]
    print_table(["backend", "from", "runs here"], rows)


def _status(backend: Backend) -> str:
    needs = backend.requirements
    if obstacle := backend.obstacle():
        return f"no: {obstacle}"
    if fits_here(needs):
        return "yes, in the gateway's interpreter"
    if (folder := folder_for(backend.name, needs)).exists():
        return f"yes, in {folder}"
    contents = ", ".join([f"Python {needs.python}", *needs.packages[:1]])
    return f"yes, in an environment built at first use: {contents}"
