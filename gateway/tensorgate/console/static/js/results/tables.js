// Whatever else a reply holds, as figures and tables.

import { h, svg } from "../dom.js";
import { count, element } from "../format.js";
import { figure, table } from "../parts.js";
import { flat, shapeOf, take } from "./tensors.js";

const MOST_ROWS = 100;
const MOST_COLUMNS = 16;
const MOST_STRIPS = 8;
const STRIP_BARS = 512;

const isColumn = ({ data }) => !Array.isArray(data) || data.every((row) => flat(row).length === 1);
const firstOf = (shown, all, noun) =>
  all > shown && h("p.muted", `The first ${shown} of ${count(all)} ${noun}.`);

/** Outputs with one value in each row share a table. Where there is more to a reply, that comes first. */
export function columns(outputs, sent) {
  const rows = flat(outputs.find(isColumn)?.data ?? []).length;
  const found = outputs.filter((output) => isColumn(output) && flat(output.data).length === rows);
  take(outputs, ...found);
  const sections = tensors(outputs, sent);
  if (!found.length) return sections;
  const [names, values] = [found.map(({ name }) => name), found.map(({ data }) => flat(data))];
  if (rows === 1 && !sections.length) {
    return [
      [
        "outputs",
        h(
          "div.figures.answers",
          names.map((name, index) => figure(name, element(values[index][0]))),
        ),
      ],
    ];
  }
  const cells = values[0]
    .slice(0, MOST_ROWS)
    .map((_, row) => [rowName(sent, row, rows), ...values.map((column) => element(column[row]))]);
  const content = rows ? table("Outputs", ["row", ...names], cells) : h("p.muted", "No rows.");
  return [...sections, [names.join(" · "), content, firstOf(MOST_ROWS, rows, "rows")]];
}

const rowName = ({ captions }, row, rows) =>
  h("span.muted", (captions.length === rows && captions[row]) || String(row));

export function tensors(outputs, sent) {
  return outputs.splice(0).map(({ name, spec, data }) => {
    const rows = [data].flat().map(flat);
    const width = rows.reduce((most, row) => Math.max(most, row.length), 0);
    const titles = Array.from({ length: Math.min(width, MOST_COLUMNS) }, (_, index) => String(index));
    const cells = rows
      .slice(0, MOST_ROWS)
      .map((row, index) => [
        h("span.muted", String(index)),
        ...row.slice(0, MOST_COLUMNS).map((value) => element(value)),
      ]);
    const isLong = width > MOST_COLUMNS && spec.dtype !== "bytes";
    const captionOf = (index) => sent.captions.length === rows.length && sent.captions[index];
    return [
      `${name} · ${spec.dtype} [${spec.ragged ? `${rows.length}, …` : shapeOf(data).join(", ")}]`,
      isLong && rows.slice(0, MOST_STRIPS).map((row, index) => strip(row, captionOf(index))),
      table(name, ["row", ...titles], cells),
      firstOf(MOST_COLUMNS, width, "values in a row"),
      firstOf(MOST_ROWS, rows.length, "rows"),
    ];
  });
}

/** A long row at a glance. Each bar spans the least and the greatest of its values. */
function strip(row, caption) {
  const size = Math.ceil(row.length / STRIP_BARS);
  const spans = [];
  let [low, high] = [Infinity, -Infinity];
  row.map(Number).forEach((value, index) => {
    const span = (spans[Math.floor(index / size)] ??= [0, 0]);
    if (!Number.isFinite(value)) return;
    [span[0], span[1]] = [Math.min(span[0], value), Math.max(span[1], value)];
    [low, high] = [Math.min(low, value), Math.max(high, value)];
  });
  if (low > high) return null;
  const [top, bottom] = [Math.max(high, 0), Math.min(low, 0)];
  const y = (value) => ((100 * (top - value)) / (top - bottom || 1)).toFixed(1);
  const d = spans.map(([least, greatest], index) => `M${index + 0.5} ${y(least)}V${y(greatest)}`).join("");
  const chart = svg(
    "svg.strip",
    { viewBox: `0 0 ${spans.length} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { d }),
  );
  return h(
    "figure",
    caption && h("p.caption", caption),
    chart,
    h("figcaption", `From ${element(low, 3)} to ${element(high, 3)}`),
  );
}
