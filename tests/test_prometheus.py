"""A real Prometheus scrapes the gateway, and answers the Grafana dashboard's queries."""

import json
import math
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from string import Template

import httpx
import pytest

from support import ROOT
from support.gateway import plain, wait_until

DASHBOARD = json.loads((ROOT / "deploy" / "grafana.json").read_text())
VARIABLES = {"job": "tensorgate", "model": ".*", "__rate_interval": "1m"}
KEY = "for-the-scraper"
ROW, RAISE = [1, 2, 3, 4], [-1, 0, 0, 0]


@pytest.fixture(scope="module")
def gateway(serve_for_module):
    config = {"models": {"double": plain("double"), "obey": plain("obey")}}
    config["routes"] = {"either": {"split": {"double": 1}}}
    gateway = serve_for_module({**config, "server": {"auth": {"keys": [KEY]}}})
    gateway.http.headers["authorization"] = f"Bearer {KEY}"
    return gateway


@pytest.fixture(scope="module")
def prometheus(gateway, tmp_path_factory):
    if not shutil.which("prometheus"):
        pytest.skip("needs Prometheus")
    folder = tmp_path_factory.mktemp("prometheus")
    job = {
        "job_name": "tensorgate",
        "scrape_interval": "200ms",
        "authorization": {"credentials": KEY},
        "static_configs": [{"targets": [f"127.0.0.1:{gateway.port}"]}],
    }
    (folder / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    flags = ["--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
    log = folder / "log"
    with log.open("w") as file, subprocess.Popen(["prometheus", *flags], cwd=folder, stderr=file) as process:
        try:
            wait_until(lambda: "Server is ready" in log.read_text())
            address = re.search(r'"Listening on".* address=(\S+)', log.read_text())[1]
            with httpx.Client(base_url=f"http://{address}/api/v1", timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.terminate()


def query(prometheus, expression):
    """Each series' value by its labels' values, in the order of the labels' names."""
    reply = prometheus.get("query", params={"query": expression}).json()
    assert reply["status"] == "success", reply
    return {
        tuple(value for _, value in sorted(series["metric"].items())): float(series["value"][1])
        for series in reply["data"]["result"]
    }


def test_its_counts_equal_the_load_sent(gateway, prometheus):
    load = [("double", ROW, 200)] * 300 + [("double", [ROW] * 5, 200)] * 20 + [("either", ROW, 200)] * 40
    load += [("double", [1, 2], 400)] * 7 + [("obey", RAISE, 500)] * 3 + [("invented", ROW, 404)] * 2
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda sent: gateway.post(*sent[:2]).status_code, load))
    assert statuses == [status for *_, status in load]
    for _ in range(11):
        gateway.http.post("/v1/models/double:predict", json={"instances": [ROW]}).raise_for_status()

    def total(series, by=""):
        """Over a range, since a scrape that times out hides a series from plain queries."""
        return query(prometheus, f"sum by ({by}) (last_over_time({series}[5m]))")

    wait_until(lambda: total("tensorgate_requests_total").get((), 0) >= len(load) + 11)
    assert total("tensorgate_requests_total", "model, protocol, status") == {
        ("double", "rest", "200"): 320,
        ("double", "v1", "200"): 11,
        ("either", "rest", "200"): 40,
        ("double", "rest", "400"): 7,
        ("obey", "rest", "500"): 3,
        ("rest", "404"): 2,  # a name that a client made up is no label
    }
    for expression, expected in {
        'tensorgate_request_seconds_bucket{le="+Inf"}': 371,
        'tensorgate_model_requests_total{model="double"}': 371,
        'tensorgate_batch_rows_sum{model="double"}': 351 + 20 * 5,
    }.items():
        assert total(expression) == {(): expected}, expression


def test_every_query_of_the_dashboard_returns_data(gateway, prometheus):
    targets = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    waiting = {Template(expression).substitute(VARIABLES) for expression in targets}
    assert len(waiting) >= len(DASHBOARD["panels"]) > 10

    def has_data(expression):
        return any(map(math.isfinite, query(prometheus, expression).values()))

    def answered():
        """A rate needs counters that grow between scrapes."""
        gateway.predict("double", ROW)
        gateway.refusal("double", [1, 2])
        waiting.difference_update([expression for expression in waiting if has_data(expression)])
        return not waiting

    try:
        wait_until(answered)
    finally:
        assert waiting == set()

    found = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            text = Template(variable["query"]).substitute(VARIABLES)
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", text).groups()
            found[label] = prometheus.get(f"label/{label}/values", params={"match[]": series}).json()["data"]
    assert found == {"job": ["tensorgate"], "model": ["double", "either", "obey"]}
