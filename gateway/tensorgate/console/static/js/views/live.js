// Traffic as it happens, and recent errors.

import { catalog, linkTo } from "../catalog.js";
import { fill, h, region } from "../dom.js";
import { count, duration, megabytes, percent, plural } from "../format.js";
import { chart } from "../live/chart.js";
import { history } from "../live/history.js";
import { measure } from "../live/measures.js";
import { card, figure, heading, notice, select, table } from "../parts.js";
import { timeBar } from "../timebar.js";

const RECENT_SECONDS = 30;

const orDash = (value, format) => (value === null || Number.isNaN(value) ? "–" : format(value));

export function liveView(name = "") {
  const charts = [
    chart("Requests a second", [["all", "rate", "--series-0"]], count),
    chart(
      "Latency",
      [
        ["p50", "p50", "--series-0"],
        ["p95", "p95", "--series-1"],
        ["p99", "p99", "--series-2"],
      ],
      duration,
    ),
    chart("Rows in a batch", [["mean", "batch", "--series-1"]], count),
    chart("Queue", [["waiting", "queued", "--series-4"]], count),
    chart(
      "Errors a second",
      [
        ["4xx", "refusedRate", "--series-2"],
        ["5xx", "failedRate", "--bad"],
      ],
      count,
    ),
  ];
  const [failure, figures, stages, models, errors] = [
    h("div.slot"),
    h("div.figures.tiles"),
    h("div.stack.tight"),
    h("div"),
    h("div"),
  ];
  const showModels = region(models, modelTable);
  const showErrors = region(errors, errorTable);

  function update() {
    const { points } = history;
    fill(failure, history.failure && notice("No metrics", history.failure));
    if (!points.length) return;
    const last = points.at(-1);
    const earlier = points.find(({ time }) => last.time - time <= RECENT_SECONDS);
    const [recent, ever] = [measure(earlier, last, name), measure(undefined, last, name)];
    const measures = points.slice(1).map((point, index) => measure(points[index], point, name));
    for (const each of charts) each.show(measures);
    fill(figures, tiles(recent, ever));
    const { stages: spent } = recent.stages.length ? recent : ever;
    const period = recent.stages.length ? `in the last ${RECENT_SECONDS} s` : "since the start";
    fill(
      stages,
      spent.length
        ? [timeBar(spent), h("p.muted", `The mean for a model's request, ${period}.`)]
        : h("p.muted", "No requests yet."),
    );
    const names = name ? [...catalog.behind(name)] : catalog.endpoints.map((endpoint) => endpoint.name);
    showModels(
      names.map((each) => modelRow(each, measure(earlier, last, each), measure(undefined, last, each))),
    );
    showErrors(history.errors.filter(({ model }) => !name || model === name));
  }

  function choose(chosen) {
    name = chosen;
    window.history.replaceState(null, "", `#/live/${encodeURIComponent(name)}`);
    update();
  }

  const menu = select(
    "Model",
    [["", "Everything"], ...catalog.endpoints.map((it) => [it.name, it.name])],
    name,
    choose,
  );
  const grid = h(
    "div.charts",
    charts.map(({ element }) => element),
    card("Where the time goes", stages),
  );
  const element = [
    heading("Live", "Charted from when this tab was opened, for up to five minutes.", menu),
    h("div.stack", failure, figures, grid, card("By name", models), card("Recent errors", errors)),
  ];
  return { title: "Live", element, update };
}

function tiles(recent, ever) {
  return [
    figure("Requests a second", orDash(recent.rate, count), `${count(ever.requests)} since the start`),
    figure("Median latency", orDash(recent.p50, duration), `p99 ${orDash(recent.p99, duration)}`),
    figure(
      "Errors",
      orDash(recent.errors / recent.requests, percent),
      `${count(ever.errors)} since the start`,
    ),
    figure(
      "Workers' memory",
      megabytes(ever.memory),
      `${plural(ever.workers, "worker")}, ${plural(ever.restarts, "restart")}`,
    ),
  ];
}

function modelRow(name, recent, ever) {
  const isModel = catalog.find(name)?.kind === "model";
  const own = isModel
    ? [orDash(recent.batch, count), count(ever.queued), megabytes(ever.memory)]
    : ["", "", ""];
  return [
    name,
    count(ever.requests),
    count(ever.errors),
    orDash(recent.rate, count),
    orDash(recent.p50, duration),
    orDash(recent.p99, duration),
    ...own,
  ];
}

function modelTable(rows) {
  const titles = ["Name", "Requests", "Errors", "A second", "p50", "p99", "Batch", "Queue", "Memory"];
  const cells = rows.map(([name, ...numbers]) => [
    h("a.whole", { href: linkTo(name) }, name),
    ...numbers.map((text) => h("span.whole", text)),
  ]);
  return table("By name", titles, cells);
}

function errorTable(errors) {
  if (!errors.length) return h("p.muted", "None.");
  const rows = errors.map(({ time, model, protocol, status, code, error, request_id: id }) => [
    h("span.muted.whole", new Date(time * 1000).toLocaleTimeString()),
    h("span.whole", model || "–"),
    h(`span.badge.${status < 500 ? "busy" : "bad"}`, `${status} ${code}`),
    h("div.cause", h("p", error), h("p.muted", [protocol, id].filter(Boolean).join(" · "))),
  ]);
  return table("Recent errors", ["Time", "Name", "Status", "Cause"], rows);
}
