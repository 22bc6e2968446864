// Labels with their probabilities, as bars.

import { h } from "../dom.js";
import { element, percent } from "../format.js";
import { alike, isFloat, isLabel, take } from "./tensors.js";

const MOST_ROWS = 16;
const MOST_LABELS = 50;
const TOP_CLASSES = 5;

const isMatrix = ({ spec, data }) => spec.shape.length === 2 && data.length > 0 && data.length <= MOST_ROWS;
const isShare = (value) => typeof value === "number" && value >= 0 && value <= 1;

/** What `classify` gives: labels, and next to them scores of the same shape, best first. */
export function labels(outputs, { captions }) {
  const pairs = outputs
    .slice(1)
    .map((scores, index) => [outputs[index], scores])
    .filter(([names, scores]) => areRanked(names, scores));
  take(outputs, ...pairs.flat());
  return pairs.map(([names, scores]) => [
    `${names.name} · ${scores.name}`,
    names.data.map((row, index) =>
      bars(
        row.map((name, rank) => [element(name), scores.data[index][rank]]),
        captions[index],
      ),
    ),
  ]);
}

function areRanked(names, scores) {
  if (!(
    isLabel(names) &&
    isFloat(scores) &&
    isMatrix(names) &&
    isMatrix(scores) &&
    alike(names.data, scores.data, 2)
  ))
    return false;
  const falls = (row) => row.every((score, rank) => typeof score === "number" && !(score > row[rank - 1]));
  return scores.data.every((row) => row.length <= MOST_LABELS && falls(row));
}

/** Rows of probabilities, of which the greatest are shown by their class's number. */
export function distributions(outputs, { captions }) {
  const sumsToOne = (row) =>
    row.length > 1 && row.every(isShare) && Math.abs(row.reduce((a, b) => a + b) - 1) < 2e-3;
  const found = outputs.filter(
    (output) => isFloat(output) && isMatrix(output) && output.data.every(sumsToOne),
  );
  take(outputs, ...found);
  const best = (row) =>
    row
      .map((share, index) => [`class ${index}`, share])
      .sort((a, b) => b[1] - a[1])
      .slice(0, TOP_CLASSES);
  return found.map(({ name, data }) => [name, data.map((row, index) => bars(best(row), captions[index]))]);
}

function bars(entries, caption) {
  const areShares = entries.every(([, score]) => isShare(score));
  const full = areShares ? 1 : Math.max(...entries.map(([, score]) => Math.abs(score)));
  const items = entries.map(([name, score]) =>
    h(
      "li",
      { "--share": Math.max(score, 0) / full },
      h("span.name", name),
      h("span.score", areShares ? percent(score) : element(score)),
      h("i"),
    ),
  );
  return [caption && h("p.caption", caption), h("ol.bars", items)];
}
