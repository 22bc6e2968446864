import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path

import click

from benchmarks import costs, protocols, report, servers, workloads
from benchmarks.load import drive, floor_of

RESULTS = Path(__file__).parent / "results"
ISOLATED = "TENSORGATE_BENCH_ISOLATED"
PARTS = (*workloads.NAMES, "protocols", "stall", "costs")


@click.command()
@click.option("--workload", "-w", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
@click.option("--server", "-s", "only", multiple=True, help="Only servers whose names start so.")
@click.option("--baseline", metavar="PYTHON", help="Also time the tensorgate that this interpreter has.")
@click.option("--rounds", default=5, show_default=True)
@click.option("--seconds", default=2, show_default=True)
@click.option("--tune", is_flag=True, help="First sweep the peers' settings, and keep the best.")
@click.option("--publish", is_flag=True, help="Rewrite the tables and the chart in docs/.")
def main(parts, only, baseline, rounds, seconds, tune, publish):
    """Time tensorgate and its peers in interleaved rounds."""
    if lacking := [program for program in ("wrk", "h2load", "ip", "unshare") if not shutil.which(program)]:
        sys.exit(f"{', '.join(lacking)} not found; on Debian: apt install wrk nghttp2-client iproute2")
    chosen = [workloads.prepare(name) for name in parts if name in workloads.NAMES]
    fields = {w.name: servers.entrants(w, only, baseline) for w in chosen}
    for workload in chosen:
        servers.environment("fastapi", servers.framework_of(workload))  # it gives the expected answers
    if "protocols" in parts:
        protocols.install()
    if ISOLATED not in os.environ:
        # Everything is installed by now. Peers run where no telemetry can leave.
        isolate = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        command = [*isolate, sys.executable, "-m", "benchmarks", *sys.argv[1:]]
        sys.exit(subprocess.call(command, env={**os.environ, ISOLATED: "1", "HF_HUB_OFFLINE": "1"}))
    RESULTS.mkdir(exist_ok=True)
    for workload in chosen:
        if tune:
            sweep(workload, fields[workload.name])
        if rounds:
            results = compare(workload, fields[workload.name], rounds, seconds)
            (RESULTS / f"{workload.name}.json").write_text(json.dumps(results, indent=1))
            click.echo(report.details(workload.name, results))
    for part, measure in (
        ("protocols", protocols.compare),
        ("stall", small_beside_large),
        ("costs", costs.compare),
    ):
        if part in parts and rounds:
            (RESULTS / f"{part}.md").write_text(text := measure(rounds, seconds))
            click.echo(text)
    if publish:
        report.publish(RESULTS)


def compare(workload, entrants, rounds, seconds):
    """Every server is timed once, by itself. Those that may be the best then meet tensorgate in rounds."""
    loads, seconds = workload.connections, seconds * workload.slowness
    runs = {entrant.name: [] for entrant in entrants}
    for entrant in entrants:
        with servers.start(entrant, workload) as server:
            for count in loads if entrant.tuned else loads[-1:]:
                settle(server, workload, count)
                runs[server.name].append(timed(server, count, seconds))
    ends = (loads[0], loads[-1])
    with ExitStack() as stack:
        running = [stack.enter_context(servers.start(one, workload)) for one in contenders(entrants, runs)]
        for server in running:  # the runs that chose them would flatter them
            runs[server.name] = [run for run in runs[server.name] if run["connections"] not in ends]
        for count, turn, server in product(ends, range(1 + rounds), running):
            with server.alone_among(running):
                if turn:
                    runs[server.name].append(timed(server, count, seconds))
                else:
                    settle(server, workload, count)
    return {"floor": floor_of(workload), "servers": runs}


def settle(server, workload, connections):
    """Pools and shape caches fill at first. tensorgate also shifts its threads and replicas with the load."""
    drive(server, connections, (3 if server.name.startswith("tensorgate") else 1) * workload.slowness + 1)


def timed(server, connections, seconds):
    return drive(server, connections, seconds) | {"memory": server.memory()}


def contenders(entrants, runs):
    """All but the quick starts, and the peers that trail the best by a fifth both alone and under load."""
    peers = [runs[name] for name in report.PEERS if name in runs]
    bars = {end: 0.8 * max((found[end]["rate"] for found in peers), default=0) for end in (0, -1)}
    for entrant in (entrant for entrant in entrants if entrant.tuned):
        found = runs[entrant.name]
        if entrant.name not in report.PEERS or any(found[end]["rate"] > bar for end, bar in bars.items()):
            yield entrant


def sweep(workload, entrants):
    sizes = {"housing": (16, 32, 64), "digits": (16, 32), "ocr": (1,)}.get(workload.name, (1, 4, 8, 16))
    for entrant in (entrant for entrant in entrants if entrant.name == entrant.peer):
        rates, load = {}, workload.connections[-1]
        for setting in product((1, 2), (1,), sizes if entrant.peer in ("mosec", "triton") else (1,)):
            servers.TUNING[entrant.peer][workload.name] = setting
            with servers.start(entrant, workload) as server:
                drive(server, load, 1)
                rates[setting] = round(drive(server, load, 2 * workload.slowness)["rate"], 1)
        click.echo(f"{workload.name} on {entrant.name}: {rates}")
        servers.TUNING[entrant.peer][workload.name] = max(rates, key=rates.get)
    lines = (f'  "{peer}": {json.dumps(settings)}' for peer, settings in servers.TUNING.items())
    (servers.PEERS / "tuning.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def small_beside_large(rounds, seconds):
    """Whether large bodies for one model stall another's small requests."""
    small, large = workloads.prepare("housing"), workloads.prepare("tensor-json")
    small.config["models"]["large"] = large.entry
    with servers.start(servers.Entrant("tensorgate"), small) as server:
        flood = replace(server, url=server.url.replace("/model/", "/large/"), body=large.body())
        servers.first_reply(flood)  # the large model may still be loading
        drive(server, 1, 2)
        alone = drive(server, 1, rounds * seconds)
        drive(flood, 16, 4)
        with ThreadPoolExecutor() as pool:
            flooding = pool.submit(drive, flood, 16, rounds * seconds)
            beside = drive(server, 1, rounds * seconds)
    return (
        f"Housing's p99 at one connection is {alone['p99']:.2f} ms alone. "
        f"While {flooding.result()['rate']:.0f} JSON bodies of 3 MB a second\n"
        f"for another model saturate the cores, its p50 is {beside['p50']:.2f} ms "
        f"and its p99 {beside['p99']:.1f} ms.\n"
    )


main()
