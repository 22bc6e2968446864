"""`tensorgate demo`."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import uvloop

from tensorgate.cli.serve import run_serve
from tensorgate.cli.terminal import fail
from tensorgate.demo.build import build_demo
from tensorgate.locations import cache_folder
from tensorgate.runtime.gateway import Gateway

_HOUSE = '{"inputs": {"x": [0.006, 18, 2.31, 0, 0.538, 6.575, 65.2, 4.09, 1, 296, 15.3, 396.9, 4.98]}}'
_PICTURES = {
    "digits": "seven.pgm",
    "resnet-paddle": "chelsea.png",
    "resnet-oneflow": "chelsea.png",
    "classify": "coffee.png",
}


def run_demo(where: str | None, server: Mapping[str, Any]) -> None:
    folder = Path(where).absolute() if where else cache_folder() / "demo"
    config, left_out = uvloop.run(build_demo(folder))
    reasons = "".join(f"{name} is left out: {reason}\n" for name, reason in left_out.items())
    if {"housing", "digits"} <= left_out.keys():
        fail(reasons)

    def print_requests(gateway: Gateway, url: str) -> None:
        bodies = {"housing": f"-d {shlex.quote(_HOUSE)}"}
        bodies |= {
            name: f"--data-binary {shlex.quote(f'@{folder / file}')}" for name, file in _PICTURES.items()
        }
        click.echo(f"{reasons}The config is {config}. Try these in another terminal:\n")
        for name, body in bodies.items():
            if name in gateway.endpoints and gateway.endpoints[name].ready:
                click.echo(f"  curl {url}/models/{name}/predict {body}")
        click.echo()

    run_serve(str(config), None, server, print_requests)
