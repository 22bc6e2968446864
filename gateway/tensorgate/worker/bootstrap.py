"""A worker's entry point, run as a script by whichever interpreter the model needs."""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class GatewayPackages:
    """Finds the gateway's own copy of a few packages, and nothing else that is installed beside them."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


if __name__ == "__main__":
    launch = json.loads(sys.argv.pop())
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    sys.meta_path.insert(0, GatewayPackages(launch["packages"]))

    from tensorgate.worker.loop import serve

    serve(launch["service"], launch["descriptors"], launch["parent"])
