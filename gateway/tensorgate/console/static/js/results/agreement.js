// How far two models agree: on one reply each, or over a shadow's live traffic.

import { h } from "../dom.js";
import { count, duration, element, percent } from "../format.js";
import { figure, table } from "../parts.js";
import { argmax, flat, isFloat, isLabel, shapeOf } from "./tensors.js";

/** As the gateway compares a shadow: by each row's first label, or by the place of its greatest score. */
export function compareOutputs(contract, left, right) {
  const rows = [...new Set([...Object.keys(left), ...Object.keys(right)])].map((name) => {
    if (!(name in left && name in right)) return [name, "", "only one model has it"];
    const [ours, theirs] = [left[name], right[name]].map(flat);
    if (ours.length !== theirs.length || String(shapeOf(left[name])) !== String(shapeOf(right[name]))) {
      return [name, "", "the shapes differ"];
    }
    const spec = contract[name] ?? { dtype: "" };
    const share = topAgreement(isFloat({ spec }), left[name], right[name]);
    return [name, meter(isRanked(contract, name) ? null : share), difference(spec, ours, theirs)];
  });
  return agreementTable(rows);
}

/** The scores that follow labels are sorted, so their greatest is in the same place whatever the models say. */
function isRanked(contract, name) {
  const names = Object.keys(contract);
  const [labels, scores] = [contract[names[names.indexOf(name) - 1]], contract[name]];
  return (
    labels &&
    isLabel({ spec: labels }) &&
    isFloat({ spec: scores }) &&
    String(labels.shape) === String(scores.shape)
  );
}

function topAgreement(areScores, left, right) {
  const [ours, theirs] = [left, right].map((data) => [data].flat().map(flat));
  if (!ours.length || (areScores && ours[0].length < 2)) return null;
  const top = (row) => (areScores ? argmax(row) : exact(row[0]));
  return ours.filter((row, index) => top(row) === top(theirs[index])).length / ours.length;
}

const exact = (value) => value?.b64 ?? String(value);

function difference(spec, ours, theirs) {
  const differing = [...ours.keys()].filter((index) => exact(ours[index]) !== exact(theirs[index]));
  if (!differing.length) return "none";
  if (spec.dtype === "bytes") return `${count(differing.length)} of ${count(ours.length)} differ`;
  return element(
    differing.reduce(
      (most, index) => Math.max(most, Math.abs(Number(ours[index]) - Number(theirs[index]))),
      0,
    ),
    3,
  );
}

export function shadowAgreement({ compared, shed, failed, outputs, median_ms: medians }, contract = {}) {
  const ordered = Object.keys(contract)
    .filter((name) => name in outputs)
    .map((name) => [name, outputs[name]]);
  const rows = ordered.map(([name, { top1_agreement: share, largest_difference: gap }]) => [
    name,
    meter(isRanked(contract, name) ? null : share),
    gap === 0 ? "none" : contract[name].dtype === "bytes" ? "some differ" : element(gap, 3),
  ]);
  return [
    h(
      "div.figures",
      figure("Compared", count(compared), `${count(shed)} shed, ${count(failed)} failed`),
      Object.entries(medians).map(([side, milliseconds]) =>
        figure(`The ${side}`, duration(milliseconds), "median"),
      ),
    ),
    rows.length ? agreementTable(rows) : h("p.muted", "Agreement shows once the route has had traffic."),
  ];
}

const agreementTable = (rows) =>
  table("Agreement", ["Output", "Top-1 agreement", "Largest difference"], rows);

const meter = (share) =>
  share === null ? h("span.muted", "–") : h("span.meter", { "--share": share }, h("i"), percent(share));
