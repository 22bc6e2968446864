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
@click.option("--rounds", default=3, show_default=True)
@click.option("--seconds", default=2, show_default=True)
@click.option("--tune", is_flag=True, help="First sweep the peers' settings, and keep the best.")
@click.option("--publish", is_flag=True, help="Rewrite the tables and the chart in docs/.")
def main(parts, only, rounds, seconds, tune, publish):
    """Time tensorgate and its peers in interleaved rounds."""
    if lacking := [program for program in ("wrk", "h2load", "ip", "unshare") if not shutil.which(program)]:
        sys.exit(f"{', '.join(lacking)} not found; on Debian: apt install wrk nghttp2-client iproute2")
    chosen = [workloads.prepare(name) for name in parts if name in workloads.NAMES]
    fields = {w.name: [s for s in servers.entrants(w) if s.name.startswith(only or "")] for w in chosen}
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
    results = {"floor": floor_of(workload), "servers": {}}
    with ExitStack() as stack:
        running = [stack.enter_context(servers.start(entrant, workload)) for entrant in entrants]
        for _, server in product(range(rounds), running):
            runs = results["servers"].setdefault(server.name, [])
            if runs and not server.tuned:
                continue
            with server.alone_among(running):
                for count in workload.connections if server.tuned else workload.connections[-1:]:
                    # Pools and shape caches fill at first. tensorgate also shifts its threads with the load.
                    if len(runs) < len(workload.connections) or server.name.startswith("tensorgate"):
                        settles = server.tuned and (workload.slowness > 1 or len(runs) == 1)
                        drive(server, count, 2 + workload.slowness if settles else 1)
                    runs.append(
                        drive(server, count, seconds * workload.slowness) | {"memory": server.memory()}
                    )
    return results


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
