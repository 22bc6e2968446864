"""The time that each export's steps take, against PaddleX's own, on one thread and with no model.

python -m benchmarks.paddle_steps
"""

import asyncio
import math
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

from ruamel.yaml import YAML

from tensorgate.plugin import Requirements
from tensorgate.runtime.environments.interpreters import build

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.exports import EXPORTS
from support.zoo import PADDLEX, answer, picture, reference, served

RUNS = 5


def ratios(name, ask, folder):
    YAML().dump(EXPORTS[name], file := folder / "export.yml")
    for size in ((32, 200), (120, 4000)) if name in ("line", "arabic") else ((375, 500), (2000, 3000)):
        pixels = picture(*size)
        asked = min((ask(file, pixels) for _ in range(RUNS)), key=lambda reply: reply["seconds"])
        ours = min(
            timeit.repeat(partial(answer, served(file, folder, asked), pixels, asked), number=1, repeat=RUNS)
        )
        yield ours, asked["seconds"]


def main():
    python = asyncio.run(build("client-paddlex", Requirements(PADDLEX, python="==3.13.*")))
    gains = []
    print(f"{'ms, ours / PaddleX':20}{'small':>24}{'large':>24}")
    with reference(python) as ask, tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or EXPORTS:
            times = list(ratios(name, ask, Path(folder)))
            print(
                f"{name:20}", *(f"{a * 1e3:7.1f} /{b * 1e3:7.1f} {b / a:5.1f}x" for a, b in times), flush=True
            )
            gains.append([theirs / ours for ours, theirs in times])
    print(
        "geometric mean",
        *(f"{math.prod(column) ** (1 / len(column)):.1f}x" for column in zip(*gains, strict=True)),
    )


if __name__ == "__main__":
    main()
