"""Builds the examples' models into examples/models, or into the folder given."""

import asyncio
import subprocess
import sys
from pathlib import Path

from tensorgate.demo.build import build_demo

here = Path(__file__).parent
folder = Path(sys.argv[1]) if sys.argv[1:] else here / "models"
for name, reason in asyncio.run(build_demo(folder))[1].items():
    print(f"{name} is left out: {reason}")
if not (folder / "minilm" / "model.pdiparams").exists():
    subprocess.run([sys.executable, here / "text" / "export.py", folder / "minilm"], check=True)
