"""Results as text, and as the tables and the chart of docs/performance.md."""

import json
import re
from statistics import median

from benchmarks.workloads import NAMES, ROOT

TITLES = {
    "housing": "Housing, JSON",
    "digits": "Digits, JSON",
    "photo": "Photo",
    "tensor-json": "3 MB JSON tensor",
    "tensor-binary": "The same, binary",
    "text": "Text embedding",
    "ocr": "OCR pipeline",
    "oneflow": "OneFlow ResNet-18",
}
PEERS = ("mosec", "triton", "fastapi", "kserve")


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
            lines.append(f"  {name:<24}{connections:>3}  " + figures.format(**summarize(runs, connections)))
    return "\n".join(lines)


def headline(runs):
    """Under the highest load, with the latency of a lone client."""
    counts = sorted({run["connections"] for run in runs})
    return {**summarize(runs, counts[-1]), "alone": summarize(runs, counts[0])["p50"]}


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(columns, rows):
    return "".join(
        f"| {' | '.join(row)} |\n" for row in (columns, ["---", *["--:"] * (len(columns) - 1)], *rows)
    )


def main_row(name, floor, found):
    ours, peers = found["tensorgate"], {peer: found[peer] for peer in PEERS if peer in found}
    best = max(peers, key=lambda peer: peers[peer]["rate"])
    nimblest = min(peers, key=lambda peer: peers[peer]["alone"])
    quick = max(figures["rate"] for title, figures in found.items() if title.startswith("quick"))
    return [
        TITLES[name],
        f"**{number(ours['rate'])}**",
        f"{number(peers[best]['rate'])} {best}",
        f"**{ours['rate'] / peers[best]['rate']:.2f}x**",
        number(quick),
        number(floor),
        f"{number(ours['alone'])} / {number(peers[best]['alone'])}"
        + f" ({number(peers[nimblest]['alone'])} {nimblest})" * (nimblest != best),
        *(f"{number(ours[key])} / {number(peers[best][key])}" for key in ("p50", "p99", "memory")),
    ]


def engine_row(name, title, found):
    peers = [found[peer] for peer in PEERS if peer in found]
    ours, same = found[title], found.get("mosec on that engine") if title.endswith("auto") else None
    return [
        f"{TITLES[name]}, {title.partition(' ')[2]}",
        f"**{number(ours['rate'])}**",
        f"{ours['rate'] / max(peer['rate'] for peer in peers):.2f}x",
        f"{ours['rate'] / same['rate']:.2f}x" if same else "",
        f"{number(ours['alone'])} / {number(min(peer['alone'] for peer in peers))}",
    ]


def chart(results):
    colours = {
        "tensorgate": "#2563eb",
        "tensorgate auto": "#93b4f5",
        **dict(zip(PEERS, ("#555", "#777", "#999", "#bbb"), strict=True)),
    }
    shapes, y = (
        ['<text x="10" y="20" font-weight="bold">Requests a second, against the best tuned peer</text>'],
        36,
    )
    for name, found in results.items():
        best = max(found[peer]["rate"] for peer in PEERS if peer in found)
        shapes.append(f'<text x="10" y="{y + 11}" font-weight="bold">{TITLES[name]}</text>')
        for server in (server for server in colours if server in found):
            width = 90 * found[server]["rate"] / best
            shapes.append(f'<rect x="150" y="{y}" width="{width:.0f}" height="12" fill="{colours[server]}"/>')
            shapes.append(
                f'<text x="{155 + width:.0f}" y="{y + 11}">{server} {number(found[server]["rate"])}</text>'
            )
            y += 15
        y += 10
    frame = f'width="820" height="{y}" font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>'
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def failures(raw):
    counts = {
        f"{server} on {name}": sum(run["errors"] for run in runs)
        for name, found in raw.items()
        for server, runs in found["servers"].items()
    }
    failed = ", ".join(f"{count} to {where}" for where, count in counts.items() if count)
    return f"Timed requests that failed: {failed or 'none'}.\n"


def publish(folder):
    raw = {name: json.loads((folder / f"{name}.json").read_text()) for name in NAMES}
    results = {
        name: {title: headline(runs) for title, runs in found["servers"].items()}
        for name, found in raw.items()
    }
    columns = ["Workload", "tensorgate", "Best tuned peer", "Ratio", "Best quick start", "Floor"]
    columns += ["Alone, ms", "p50, ms", "p99, ms", "Memory, MB"]
    engines = [
        engine_row(n, title, found)
        for n, found in results.items()
        for title in found
        if title.startswith("tensorgate ")
    ]
    blocks = {
        "main": table(
            columns, [main_row(name, raw[name]["floor"], found) for name, found in results.items()]
        ),
        "engines": table(
            [
                "Workload",
                "tensorgate",
                "Against the framework's peers",
                "Against mosec on that engine",
                "Alone, ms",
            ],
            engines,
        ),
        "errors": failures(raw),
        **{part: (folder / f"{part}.md").read_text() for part in ("protocols", "stall", "costs")},
    }
    page = ROOT / "docs" / "performance.md"
    text = page.read_text()
    for part, block in blocks.items():
        text = re.sub(
            rf"(?s)(<!-- {part} -->\n).*?(<!-- end -->)",
            lambda match, block=block: match[1] + block + match[2],
            text,
        )
    page.write_text(text)
    page.with_suffix(".svg").write_text(chart(results))
