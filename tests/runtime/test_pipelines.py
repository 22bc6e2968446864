from concurrent.futures import ThreadPoolExecutor

import pytest

from models.plain import RAISE, REFUSE
from support import MODELS
from support.gateway import load_faults, plain, run, write_config

ROWS = {"dtype": "float32", "shape": ["batch", 4]}


def chain(*models):
    """Stages s0, s1... in a row."""
    sources = ["x", *(f"s{index}.y" for index in range(len(models)))]
    stages = {f"s{i}": {"model": model, "inputs": {"x": sources[i]}} for i, model in enumerate(models)}
    return {"inputs": ["x"], "stages": stages, "outputs": {"y": sources[-1]}}


@pytest.fixture(scope="module")
def gateway(serve_for_module, tmp_path_factory):
    meeting = str(tmp_path_factory.mktemp("meeting"))
    models = {
        "double": plain("double", batch=True),
        "obey": plain("obey"),
        "filter": plain("drop_negative_rows"),
        "left": plain("meet", options={"folder": meeting}),
        "right": plain("meet", options={"folder": meeting}),
        "subtract": plain("subtract", inputs={"a": ROWS, "b": ROWS}, outputs=None),
        "stepped": plain("echo", batch=True, outputs={"y": {"steps": [f"{MODELS}/plain.py:share_of_total"]}}),
    }
    fork = {name: {"model": name, "inputs": {"x": "x"}} for name in ("left", "right")}
    join = {"join": {"model": "subtract", "inputs": {"a": "left.y", "b": "right.y"}}}
    pipelines = {
        "nested": chain("either", "filtered"),
        "filtered": chain("filter", "obey"),
        "second": chain("double", "obey"),
        "diamond": {"inputs": ["x"], "stages": fork | join, "outputs": {"sum": "join.sum"}},
    }
    return serve_for_module(
        {"models": models, "routes": {"either": {"split": {"double": 1}}}, "pipelines": pipelines}
    )


def test_concurrent_requests_each_get_their_own(gateway):
    with ThreadPoolExecutor(32) as pool:
        found = list(pool.map(lambda n: gateway.predict("second", [[n] * 4] * (1 + n % 3)), range(96)))
    assert found == [{"y": [[4 * n] * 4] * (1 + n % 3)} for n in range(96)]


def test_independent_stages_run_side_by_side(gateway):
    assert gateway.predict("diamond", [1, 2, 3, 4]) == {"sum": [[2, 4, 6, 8]]}


def test_a_stage_may_give_any_number_of_rows(gateway):
    assert gateway.predict("nested", [[1] * 4, [-1] * 4]) == {"y": [[4] * 4]}
    assert gateway.post("filtered", [[-1] * 4]).json() == {
        "model": "filtered",
        "version": "1",
        "outputs": {"y": []},
    }


def test_an_error_names_its_stage(gateway):
    assert gateway.refusal("second", [RAISE / 2] * 4, 500).startswith("stage 's1': model 'obey'")
    assert gateway.refusal("second", [REFUSE / 2] * 4, 500) == "stage 's1': the model will not take this row"
    assert gateway.refusal("second", [1, 2]).startswith("input 'x': expected shape")


def test_a_users_step_sees_one_row_and_its_crash_costs_one_request(gateway):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: gateway.post("stepped", [n, n, 0, 2 * n]), range(8)))
    assert replies[0].status_code == 500
    assert [reply.json()["outputs"]["y"] for reply in replies[1:]] == [[[0.25, 0.25, 0, 0.5]]] * 7


def test_mismatched_contracts_are_refused_at_load(tmp_path):
    models = {
        "four": plain("echo"),
        "five": plain("echo", ["batch", 5]),
        "text": plain("echo", ["batch"], "bytes"),
    }
    typo = {**chain("four"), "outputs": {"y": "s0.z"}}
    faults = load_faults(
        tmp_path,
        models,
        pipelines={"size": chain("four", "five"), "kind": chain("four", "text"), "typo": typo},
    )
    assert "s0.y is float32 [batch, 4], and the stage takes float32 [batch, 5]" in faults["size"]
    assert "takes bytes [batch]" in faults["kind"]
    assert "no output 'z'" in faults["typo"]


def test_cycles_are_refused(tmp_path):
    loop = chain("four", "four")
    loop["stages"]["s0"]["inputs"]["again"] = "s1.y"
    config = {"models": {"four": plain("echo")}, "pipelines": {"loop": loop, "itself": chain("itself")}}
    faults = run("check", write_config(tmp_path, config)).stderr
    assert "the stages form a cycle: s0 -> s1 -> s0" in faults
    assert "it leads back to itself: itself -> itself" in faults
