// Reading Prometheus's text format.

const SAMPLE = /^(tensorgate_\w+)(?:\{(.*)\})? (\S+)/gm;
const LABEL = /(\w+)="((?:\\.|[^"\\])*)"/g;

/** A scrape: for each metric's name, its samples as their labels and a `value`. */
export function parseMetrics(text) {
  const scrape = new Map();
  for (const [, name, labels = "", value] of text.matchAll(SAMPLE)) {
    const sample = Object.fromEntries([...labels.matchAll(LABEL)].map(([, label, word]) => [label, word]));
    if (!scrape.has(name)) scrape.set(name, []);
    scrape.get(name).push({ ...sample, value: Number(value) });
  }
  return scrape;
}

/** Linear within a bucket, as `histogram_quantile` is. `buckets` are pairs of a bound and a cumulative count. */
export function quantile(share, buckets) {
  const rank = share * (buckets.at(-1)?.[1] ?? 0);
  if (!rank) return null;
  const index = buckets.findIndex(([, count]) => count >= rank);
  const [[low, below], [high, within]] = [buckets[index - 1] ?? [0, 0], buckets[index]];
  return high === Infinity ? low : low + ((high - low) * (rank - below)) / (within - below);
}
