"""Every config of Paddle's toolkits, exported, against the steps of the tool that wrote it.

ZOO_CHECKOUTS names a folder with checkouts of PaddleDetection, PaddleClas, PaddleSeg, PaddleOCR and PaddleX.
"""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.zoo import REFERENCE, assert_same, pictures_for, reference, served
from tensorgate.runner import LoadError, Signature, TensorSpec
from tensorgate_paddle.exports.reader import read_export

pytestmark = pytest.mark.soak

ANY_MODEL = Signature(
    [TensorSpec("image", "float32", ("batch", 3, "h", "w"))], [TensorSpec("out", "float32", ("n", 6))]
)


@pytest.fixture(scope="module")
def exports(toolkits_python, tmp_path_factory):
    if kept := os.environ.get("ZOO_EXPORTS"):
        return Path(kept)
    folder = tmp_path_factory.mktemp("exports")
    subprocess.run(
        [toolkits_python, REFERENCE / "write_exports.py", os.environ["ZOO_CHECKOUTS"], folder], check=True
    )
    return folder


def outcome(file, ask, folder):
    for index, pixels in enumerate(pictures_for(file)):
        asked = ask(file, pixels)
        try:
            if "error" in asked:
                (folder / "inference.yml").write_bytes(file.read_bytes())
                read_export(folder, ANY_MODEL)
                return f"no reference: {' '.join(asked['error'].split())[-200:]}"
            if not index:
                model = served(file, folder, asked)
            assert_same(model, pixels, asked, "model_name" in file.read_text().partition("Global:")[2][:30])
        except LoadError as error:
            named = re.search(r"uses (.*), which is not supported", str(error))
            return f"refused: {named[1]}" if named else f"differs: {error}"
        except AssertionError as error:
            return f"differs: {pixels.shape}: {' '.join(str(error).split())[:200]}"
    return "matches"


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("toolkit", ["PaddleDetection", "PaddleClas", "PaddleSeg", "PaddleOCR", "PaddleX"])
def test_every_export_matches_or_is_refused_by_name(toolkit, exports, toolkits_python, tmp_path):
    files = sorted((exports / toolkit).glob("*.yml"))
    with reference(toolkits_python) as ask:
        by_content = {
            text: outcome(file, ask, tmp_path) for text, file in {f.read_text(): f for f in files}.items()
        }
    found = {file.stem: by_content[file.read_text()] for file in files}
    print(
        toolkit, len(files), *(f"{n} {kind}" for kind, n in Counter(found.values()).most_common()), sep="\n  "
    )
    assert len(files) > 100
    assert {name: kind for name, kind in found.items() if kind.startswith("differs")} == {}
