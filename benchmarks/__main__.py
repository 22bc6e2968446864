import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path

import click

from benchmarks import report, servers, workloads
from benchmarks.load import drive, floor_of

RESULTS = Path(__file__).parent / "results"
ISOLATED = "TENSORGATE_BENCH_ISOLATED"


@click.command()
@click.option("--workload", "-w", "names", multiple=True, type=click.Choice(workloads.NAMES))
@click.option("--server", "-s", "only", multiple=True, help="Only servers whose names start so.")
@click.option("--connections", "-c", multiple=True, type=int, default=(1, 16, 64), show_default=True)
@click.option("--rounds", default=3, show_default=True)
@click.option("--seconds", default=2, show_default=True)
@click.option("--publish", is_flag=True, help="Rewrite the table and the chart in docs/.")
@click.option("--tune", is_flag=True, help="First sweep the peers' settings, and keep the best.")
def main(names, only, connections, rounds, seconds, publish, tune):
    """Time tensorgate and its peers in interleaved rounds."""
    chosen = [workloads.prepare(name) for name in names or workloads.NAMES]
    fields = {w.name: [s for s in servers.entrants(w) if s.name.startswith(only or "")] for w in chosen}
    if ISOLATED not in os.environ:
        # Everything is installed by now. Peers run where no telemetry can leave.
        isolate = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        command = [*isolate, sys.executable, "-m", "benchmarks", *sys.argv[1:]]
        sys.exit(subprocess.call(command, env={**os.environ, ISOLATED: "1"}))
    RESULTS.mkdir(exist_ok=True)
    for workload in chosen:
        if tune:
            sweep(workload, fields[workload.name])
        if not rounds:
            continue
        results = compare(workload, fields[workload.name], connections, rounds, seconds)
        (RESULTS / f"{workload.name}.json").write_text(json.dumps(results, indent=1))
        click.echo(report.details(workload.name, results))
    if not names and rounds:
        (RESULTS / "stall.txt").write_text(text := small_beside_large(seconds))
        click.echo(text)
    if publish:
        report.publish(RESULTS)


def sweep(workload, entrants):
    sizes = {"housing": (16, 32, 64), "digits": (16, 32), "oneflow": (1, 2)}.get(workload.name, (4, 8, 16))
    for entrant in (entrant for entrant in entrants if entrant.peer and entrant.tuned):
        rates = {}
        for setting in product((1, 2), (1,), sizes if entrant.peer in ("mosec", "triton") else (1,)):
            servers.TUNING[entrant.peer][workload.name] = setting
            with servers.start(entrant, workload) as server:
                drive(server, 64, 1)
                rates[setting] = round(drive(server, 64, 2)["rate"])
        click.echo(f"{workload.name} on {entrant.name}: {rates}")
        servers.TUNING[entrant.peer][workload.name] = max(rates, key=rates.get)
    lines = (f'  "{peer}": {json.dumps(settings)}' for peer, settings in servers.TUNING.items())
    (servers.PEERS / "tuning.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def small_beside_large(seconds):
    """Whether large bodies for one model stall another's small requests."""
    small, large = workloads.prepare("housing"), workloads.prepare("tensor-json")
    with servers.start(servers.Entrant("tensorgate", None), small, large=large.entry) as server:
        flood = replace(server, url=server.url.replace("/model/", "/large/"), body=large.body())
        drive(flood, 16, 2)
        alone = drive(server, 1, seconds)
        with ThreadPoolExecutor() as pool:
            flooding = pool.submit(drive, flood, 16, seconds)
            beside = drive(server, 1, seconds)
    return (
        f"Housing's p99 at one connection is {alone['p99']:.2f} ms alone, and {beside['p99']:.1f} ms while "
        f"{flooding.result()['rate']:.0f} JSON bodies of 3 MB a second saturate both cores."
    )


def compare(workload, entrants, connections, rounds, seconds):
    results = {"floor": floor_of(workload), "servers": {}}
    with ExitStack() as stack:
        running = [stack.enter_context(servers.start(entrant, workload)) for entrant in entrants]
        for _ in range(rounds):
            for server in running:
                runs = results["servers"].setdefault(server.name, [])
                with server.alone_among(running):
                    for count in connections if server.tuned else connections[-1:]:
                        drive(server, count, 1)  # lets pools, caches and replicas settle at this load
                        runs.append(drive(server, count, seconds) | {"memory": server.memory()})
    return results


main()
