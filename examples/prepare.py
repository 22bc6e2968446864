"""Builds the examples' models into examples/models, or into the folder given."""

import asyncio
import subprocess
import sys
from pathlib import Path

from tensorgate.demo.build import build_demo
from tensorgate.locations import download
from tensorgate.runtime.environments.interpreters import default_interpreter

here = Path(__file__).parent
folder = Path(sys.argv[1]) if sys.argv[1:] else here / "models"
for name, reason in asyncio.run(build_demo(folder))[1].items():
    print(f"{name} is left out: {reason}")
if not (folder / "minilm" / "model.pdiparams").exists():
    weights = download("hf://sentence-transformers/all-MiniLM-L6-v2/model.safetensors")
    python = asyncio.run(default_interpreter("paddle"))
    subprocess.run([python, here / "text" / "export.py", folder / "minilm", weights], check=True)
