import os

import pytest

from support.zoo import PADDLEX

# These need checkouts of Paddle's toolkits, which no package has.
collect_ignore_glob = [] if "ZOO_CHECKOUTS" in os.environ else ["test_paddle_zoo*.py"]


@pytest.fixture(scope="session")
def toolkits_python(python_with):
    others = "albumentations easydict faiss-cpu lap lmdb matplotlib motmetrics numba pycocotools rapidfuzz"
    others += " paddlepaddle scikit-learn setuptools<80 shapely terminaltables tqdm typeguard visualdl"
    return python_with("paddle-toolkits", *PADDLEX, *others.split(), python="==3.13.*")
