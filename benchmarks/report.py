"""Results as text."""

from statistics import median


def summarize(runs, connections):
    chosen = [run for run in runs if run["connections"] == connections]
    summary = {key: median(run[key] for run in chosen) for key in ("rate", "p50", "p99", "memory")}
    return summary | {"errors": sum(run["errors"] for run in chosen)}


def details(workload, results):
    lines = [f"\n{workload}: the floor is {results['floor']:,.0f} requests a second"]
    for name, runs in results["servers"].items():
        for connections in sorted({run["connections"] for run in runs}):
            figures = (
                "{rate:>9,.1f}/s  p50 {p50:>8.2f} ms  p99 {p99:>8.2f} ms  {memory:>5.0f} MB  {errors} errors"
            )
            lines.append(f"  {name:<22}{connections:>3}  " + figures.format(**summarize(runs, connections)))
    return "\n".join(lines)
