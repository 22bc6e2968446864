// Rates and quantiles between two points of the history.

import { catalog } from "../catalog.js";
import { STAGES } from "../timebar.js";
import { quantile } from "./exposition.js";

const START = { time: 0, models: new Map() };

function sum(models) {
  const totals = {};
  for (const [, own] of models) {
    for (const [key, value] of Object.entries(own)) totals[key] = (totals[key] ?? 0) + value;
  }
  return totals;
}

/** A counter that has fallen has been through a restart or a reload, so it counts from nothing. */
function growth(before, after) {
  const grown = (name, key, value) => {
    const then = before.get(name)?.[key] ?? 0;
    return value < then ? value : value - then;
  };
  const own = (name, totals) => Object.entries(totals).map(([key, value]) => [key, grown(name, key, value)]);
  return after.map(([name, totals]) => [name, Object.fromEntries(own(name, totals))]);
}

const withPrefix = (totals, prefix) =>
  Object.entries(totals)
    .filter(([key]) => key.startsWith(prefix))
    .map(([key, value]) => [key.slice(prefix.length), value]);

/**
 * For one name, or for all. Requests are those sent to the name, and the work is that of the models behind it.
 * Without `before`, it is since the gateway started.
 */
export function measure(before = START, after, name) {
  const behind = name && catalog.behind(name);
  const now = [...after.models].filter(([model]) => !name || behind.has(model));
  const grown = growth(before.models, now);
  const [asked, worked, gauges] = [grown.filter(([model]) => !name || model === name), grown, now].map(sum);
  const seconds = after.time - before.time;
  const requests = withPrefix(asked, "status ").reduce((total, [, number]) => total + number, 0);
  const buckets = withPrefix(asked, "within ").map(([bound, number]) => [
    bound === "+Inf" ? Infinity : Number(bound),
    number,
  ]);
  buckets.sort((a, b) => a[0] - b[0]);
  const milliseconds = (share) =>
    quantile(
      share,
      buckets.map(([bound, number]) => [bound * 1000, number]),
    );
  const [refused, failed] = [asked["status 4"] ?? 0, asked["status 5"] ?? 0];
  const stages = Object.keys(STAGES).filter((stage) => worked.served && `stage ${stage}` in worked);
  return {
    time: after.time,
    requests,
    errors: refused + failed,
    rate: requests / seconds,
    refusedRate: refused / seconds,
    failedRate: failed / seconds,
    p50: milliseconds(0.5),
    p95: milliseconds(0.95),
    p99: milliseconds(0.99),
    batch: worked.batches ? worked.rows / worked.batches : null,
    stages: stages.map((stage) => [stage, (1000 * worked[`stage ${stage}`]) / worked.served]),
    queued: gauges.queued ?? 0,
    workers: gauges.workers ?? 0,
    memory: gauges.memory ?? 0,
    restarts: gauges.restarts ?? 0,
  };
}
