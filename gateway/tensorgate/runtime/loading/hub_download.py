"""The child that downloads from the hub. The gateway can stop it, and gets its memory back.

Its arguments are a location and, for a model's folder, the name of its backend or an empty one for any.
"""

import os
import sys
from functools import partial

from tensorgate.locations import download


def _needed(backend: str, names: list[str]) -> list[str]:
    from tensorgate.registry import Registry

    backends = Registry.discover(quiet=True).backends
    picks = (found.needed_files(names) for name, found in backends.items() if backend in ("", name))
    return next(filter(None, picks), [])


def _explain(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    responses = (getattr(failure, "response", None) for failure in (error, error.__cause__))
    if any(getattr(response, "status_code", 0) in (401, 403) for response in responses):
        return f"{cause}; if the repository is private or gated, set HF_TOKEN to a token that may read it"
    return cause


if __name__ == "__main__":
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        print(download(sys.argv[1], partial(_needed, sys.argv[2]) if sys.argv[2:] else None))
    except Exception as error:
        print(_explain(error))
        sys.exit(1)
