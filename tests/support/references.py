"""Asking a script in another environment."""

import json
import subprocess

from support import ROOT


def ask(python, script, *request):
    command = [python, ROOT / "tests/hub/reference" / f"{script}.py"]
    return json.loads(
        subprocess.check_output(command, input=json.dumps(request, default=str), text=True).splitlines()[-1]
    )
