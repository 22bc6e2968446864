"""A worker's entry point, run as a script by whichever interpreter the model needs."""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

_PACKAGES = "TENSORGATE_WORKER_PACKAGES"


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
    os.environ[_PACKAGES] = json.dumps(launch["packages"])

# multiprocessing runs this file again, under another name, in a child that it does not fork.
if __name__ in ("__main__", "__mp_main__"):
    sys.meta_path.insert(0, GatewayPackages(json.loads(os.environ[_PACKAGES])))

if __name__ == "__main__":
    from tensorgate.worker.loop import serve

    serve(launch["service"], launch["descriptors"], launch["parent"])
