"""Models of scikit-learn, XGBoost and LightGBM, against what those libraries answer."""

import json
import re
import subprocess

import numpy as np
import pytest

from support import MODELS
from support.gateway import load_faults
from tensorgate.plugin import ModelSource
from tensorgate.registry import Registry
from tensorgate.testing import BackendConformance, Case

SCRIPT = MODELS / "train_tabular.py"
FILES = re.findall(r'(?m)^keep\(\s*"(.+?)"', SCRIPT.read_text())
SLOWER = re.compile(r"(xgb|lgb)_.*(joblib|pkl)|hist|none|clusters|softmax")


@pytest.fixture(scope="module")
def python(python_with):
    return python_with("tabular", "scikit-learn", "pandas", "skops", "xgboost-cpu", "lightgbm")


@pytest.fixture(scope="module")
def saved(python, tmp_path_factory):
    subprocess.run([python, SCRIPT, folder := tmp_path_factory.mktemp("tabular")], check=True)
    return folder


@pytest.fixture(scope="module")
def cases(saved):
    return json.loads((saved / "cases.json").read_text())


@pytest.fixture(scope="module")
def gateway(serve_for_module, saved, python):
    defaults = {"environment": {"python": python}, "load": "on_demand"}
    return serve_for_module({"defaults": defaults, "models": {name: saved / name for name in FILES}})


def assert_same(found, expected):
    for name, values in expected.items():
        if np.array(values).dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, rtol=1e-5, atol=1e-7)
        else:
            assert found[name] == values


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.soak] * bool(SLOWER.search(n))) for n in FILES]
)
def test_records_and_a_csv_file_in_any_order_get_the_librarys_answer(gateway, cases, name):
    case = cases[name]
    assert_same(gateway.predict(name, case["inputs"]), case["expected"])
    assert_same(gateway.predict(name, case["inputs"][1]), {k: v[1:2] for k, v in case["expected"].items()})
    if "csv" in case:
        assert_same(gateway.predict(name, content=case["csv"]), case["expected"])
        reply = gateway.http.post(f"/v1/models/{name}:predict", json={"instances": case["inputs"]})
        assert len(reply.json()["predictions"]) == len(case["inputs"])
    assert gateway.describe(name)["batching"]["enabled"]
    assert gateway.post(name, gateway.describe(name)["example"]["inputs"]).status_code == 200


def test_the_contract_names_the_columns_and_the_classes(gateway, cases):
    gateway.predict("scaled.joblib", [1, 2, 3, 4])
    contract = gateway.describe("scaled.joblib")
    assert contract["inputs"]["features"]["columns"][0] == "sepal length (cm)"
    assert contract["outputs"]["probabilities"]["columns"] == ["setosa", "versicolor", "virginica"]


def test_bad_records_are_refused_by_name(gateway, cases):
    flower, person = (cases[name]["inputs"][0] for name in ("scaled.joblib", "mixed.joblib"))
    fewer = {key: value for key, value in flower.items() if key != "sepal width (cm)"}
    assert "sepal width (cm)" in gateway.refusal("scaled.joblib", [fewer])
    assert "sepal width (cm)" in gateway.refusal("scaled.joblib", [flower, fewer])
    assert "NaN" in gateway.refusal("scaled.joblib", [flower | {"sepal width (cm)": None}])
    assert "Olso" in gateway.refusal("mixed.joblib", [person | {"city": "Olso"}])
    for name in ("xgb_categories.ubj", "lgb_categories.txt"):
        assert "did you mean 'Oslo'" in gateway.refusal(name, [person | {"city": "Olso"}])


def test_files_that_cannot_serve_say_why(saved, python, tmp_path):
    models = {name: next(saved.glob(f"{name}.*")) for name in ("bundle", "untrusted")}
    faults = load_faults(tmp_path, models, defaults={"environment": {"python": python}})
    assert "holds a dict" in faults["bundle"]
    assert "options: {trusted: [json.dumps]}" in faults["untrusted"]


def test_each_file_asks_for_the_releases_that_saved_it(saved, python):
    script = "import sklearn, xgboost; print(sklearn.__version__, xgboost.__version__)"
    sklearn, xgboost = subprocess.check_output([python, "-c", script], text=True).split()
    registry = Registry.discover()
    for name in FILES:
        source = ModelSource(saved / name)
        packages = registry.backend_for(None, source).requirements_for(source).packages
        by_booster = {"xgb": f"xgboost-cpu=={xgboost}", "lgb": "lightgbm==4.*"}
        assert by_booster.get(name[:3], f"scikit-learn=={sklearn}") in packages, name


@pytest.mark.parametrize("release", ["1.2.2", "1.5.2"])
@pytest.mark.soak
def test_an_old_file_runs_on_its_own_release(serve, python_with, tmp_path, release):
    old = python_with("old-sklearn", f"scikit-learn=={release}", "pandas", *["numpy<2"] * (release < "1.4"))
    script = (
        "import joblib; from sklearn import datasets, tree; x, y = datasets.load_iris(return_X_y=True);"
        "m = tree.DecisionTreeClassifier(max_depth=1).fit(x, y); joblib.dump(m, 'model.joblib');"
        "print(m.predict_proba(x[-1:]).tolist())"
    )
    (folder := tmp_path / "tree").mkdir()
    expected = json.loads(subprocess.check_output([old, "-c", script], cwd=folder))
    gateway = serve({"models": {"tree": folder}})
    assert gateway.predict("tree", [5.9, 3, 5.1, 1.8])["probabilities"] == expected
    assert gateway.describe("tree")["notes"] == []


def test_a_folders_script_comes_before_the_pickle_beside_it(serve, saved, tmp_path):
    (folder := tmp_path / "own").mkdir()
    (saved / "forest.pkl").copy_into(folder)
    (folder / "model.py").write_text("def predict(x):\n    return x + 1\n")
    gateway = serve(
        {"models": {"m": {"path": folder, "inputs": {"x": {"dtype": "int64", "shape": ["batch"]}}}}}
    )
    assert gateway.only("m", [1]) == 2


@pytest.fixture(scope="class")
def case(request, saved, cases, python):
    name = request.cls.file
    rows, (key, values) = cases[name]["inputs"], [*cases[name]["expected"].items()][-1]
    rows = [list(row.values())[::-1] for row in rows] if isinstance(rows[0], dict) else rows
    entry = {"path": saved / name, "environment": {"python": python}}
    return Case(entry, {"features": np.array(rows[::8])}, {key: np.array(values[::8], request.cls.dtype)})


class TestSklearn(BackendConformance):
    file, dtype = "forest.pkl", "float64"


@pytest.mark.soak
class TestXgboost(BackendConformance):
    file, dtype = "xgb_stopped.json", "float32"


@pytest.mark.soak
class TestLightgbm(BackendConformance):
    file, dtype = "lgb_spaces.txt", "float64"
