"""Runs atheris on targets: `python -m fuzz.engine FOLDER PADDLE_MODEL 'TARGET ...' LIBFUZZER_FLAG...`.

Each target gets a folder with its `log`, its exit `status`, and a `finding-*` pair of input and traceback for
each place that failed. A run goes on after a finding, so that one fault does not hide the next.
"""

import copy
import json
import multiprocessing
import os
import random
import sys
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tensorgate", "tensorgate_paddle"], enable_loader_override=False):
    from fuzz.targets import TARGETS, seeds_for

ODD_VALUES = [
    *(None, True, 0, -1, 1, 2, 13, 0.5, 2**31, 2**53 + 1, 2**63, 2**64, 10**400, 1e308),
    *(
        "",
        "x",
        "NaN",
        "1,2;3",
        "AAAA",
        "\ud800",
        "\0",
        "NHWC",
        "bytes",
        "bfloat16",
        "BYTES",
        "UINT64",
        "BOOL",
    ),
    *([], [[]], [0], [1, 2], [[1], [2, 3]], [0, 2**61, 2**61], [1] * 33, ["a"], [None], {}, {"b64": "MSwy"}),
    *([10**9, 0], json.loads("[" * 50 + '"a"' + "]" * 50), json.loads("[" * 30 + "1" + "]" * 30)),
]
KEYS = [
    "data",
    "b64",
    "shape",
    "dtype",
    "layout",
    "raw",
    "color",
    "outputs",
    "lod",
    "parameters",
    "binary_data_size",
    "datatype",
    "x",
    "name",
]


def mutate(data, max_size, seed):
    """Byte changes seldom leave JSON whole, so half of the changes to JSON are made to its values."""
    rng = random.Random(seed)
    if rng.random() < 0.5:
        try:
            root = [json.loads(data[1:])]
            parent, key = rng.choice(list(_places(root)))
            if isinstance(parent, dict) and rng.random() < 0.3:
                key = rng.choice(KEYS)
            parent[key] = copy.deepcopy(rng.choice([*ODD_VALUES, [root[0]]]))
            if parent is not root and rng.random() < 0.1:
                del parent[key]
            return (data[:1] + json.dumps(root[0]).encode())[:max_size]
        except ValueError, RecursionError:
            pass
    return atheris.Mutate(data, max_size)


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def fuzz(name, folder, model, flags):
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    for number, seed in enumerate(seeds_for(name, model)):
        Path("corpus", str(number)).write_bytes(seed)
    places = set()

    def run_one(data):
        try:
            TARGETS[name].run(data[0] if data else 0, data[1:])
        except Exception as error:
            ours = [
                frame for frame in traceback.extract_tb(error.__traceback__) if ".venv" not in frame.filename
            ]
            if (place := (type(error), ours[-1].filename, ours[-1].lineno)) not in places:
                places.add(place)
                Path(f"finding-{len(places)}.input").write_bytes(data)
                Path(f"finding-{len(places)}.txt").write_text(f"{data[:600]!r}\n{traceback.format_exc(-8)}")

    limits = ["-timeout=60", "-rss_limit_mb=4096", "-print_final_stats=1"]
    atheris.Setup([name, "corpus", *limits, *flags], run_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    root, model, names, *flags = sys.argv[1:]
    for name in names.split():
        # libFuzzer ends its process, and a fork saves instrumenting everything again.
        child = multiprocessing.get_context("fork").Process(
            target=fuzz, args=(name, Path(root, name), Path(model), flags)
        )
        child.start()
        child.join()
        Path(root, name, "status").write_text(str(child.exitcode))
