"""`tensorgate backends`."""

from collections.abc import Sequence

import uvloop

from tensorgate.cli.terminal import fail, print_table
from tensorgate.errors import LoadError
from tensorgate.plugin import Backend
from tensorgate.registry import Registry
from tensorgate.runtime.environments.interpreters import default_interpreter, fits_here, folder_for


def run_backends(to_build: Sequence[str]) -> None:
    registry = Registry.discover()
    try:
        for name in to_build:
            uvloop.run(default_interpreter(name.lower()))
    except LoadError as error:
        fail(error)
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
    if (folder := folder_for(backend.name, needs, not backend.runs_plain_code)).exists():
        return f"yes, in {folder}"
    contents = ", ".join([f"Python {needs.python}", *needs.packages[:1]])
    return f"yes, in an environment built at first use: {contents}"
