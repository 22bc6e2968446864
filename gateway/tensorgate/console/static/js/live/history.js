// The last minutes of the gateway's metrics, kept from when the console was opened.

import { getJson, request } from "../api.js";
import { parseMetrics } from "./exposition.js";

export const KEPT_SECONDS = 300;

export const history = {
  /** Each is a `time`, and a map from each model's name to its `totals`. */
  points: [],
  errors: [],
  failure: null,

  async refresh() {
    try {
      const [text, { errors }] = await Promise.all([
        request("metrics").then((reply) => reply.text()),
        getJson("metrics/errors"),
      ]);
      const time = Date.now() / 1000;
      const kept = this.points.filter((point) => time - point.time <= KEPT_SECONDS);
      Object.assign(this, {
        points: [...kept, { time, models: byModel(parseMetrics(text)) }],
        errors,
        failure: null,
      });
    } catch (error) {
      this.failure = error.message;
    }
  },
};

/** The total that each metric's samples add to. */
const TOTALS = {
  tensorgate_requests_total: ({ status }) => `status ${status[0]}`,
  tensorgate_request_seconds_bucket: ({ le }) => `within ${le}`,
  tensorgate_stage_seconds_total: ({ stage }) => `stage ${stage}`,
  tensorgate_model_requests_total: () => "served",
  tensorgate_batch_rows_sum: () => "rows",
  tensorgate_batch_rows_count: () => "batches",
  tensorgate_queue_requests: () => "queued",
  tensorgate_workers: () => "workers",
  tensorgate_worker_memory_bytes: () => "memory",
  tensorgate_worker_restarts_total: () => "restarts",
};

function byModel(scrape) {
  const models = new Map();
  for (const [metric, totalOf] of Object.entries(TOTALS)) {
    for (const sample of scrape.get(metric) ?? []) {
      if (!models.has(sample.model)) models.set(sample.model, {});
      const [totals, key] = [models.get(sample.model), totalOf(sample)];
      totals[key] = (totals[key] ?? 0) + sample.value;
    }
  }
  return models;
}
